"""A strict stand-in for the parts of EKS, Auto Scaling, EC2 and STS that the controller uses."""
