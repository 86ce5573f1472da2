"""moto as AWS, behind a layer that adds what moto lacks, logs calls, and injects latency and faults."""
