"""Makes launch templates in moto's backend: a user's, and EKS's copy of it."""

import base64
from contextlib import suppress
from typing import Any, NamedTuple

from moto.ec2.exceptions import InvalidLaunchTemplateVersionNotFound

from aws.arguments import TemplateOverrides, TemplateVersion, UserData
from aws.ec2_backend import Ec2Backend
from verbs import Misuse

Data = dict[str, Any]
"""A version's LaunchTemplateData."""


class Template(NamedTuple):
    id: str
    name: str | None
    version: str


def resolve(ec2: Ec2Backend, reference: TemplateVersion) -> Template:
    # An unknown id is allowed: it stands for a template that was deleted.
    template = ec2.launch_templates.get(reference["id"])
    return Template(reference["id"], template.name if template else None, str(reference["version"]))


def data_of(ec2: Ec2Backend, reference: TemplateVersion | None) -> Data:
    """Empty if there is no such template or version."""
    if reference and (template := ec2.launch_templates.get(reference["id"])):
        with suppress(InvalidLaunchTemplateVersionNotFound):
            return template.get_version(reference["version"]).data
    return {}


def overridden(data: Data, overrides: TemplateOverrides) -> Data:
    data = dict(data)
    if "userData" in overrides:
        data["UserData"] = None if overrides["userData"] is None else _encoded(overrides["userData"])
    if "metadataTags" in overrides:
        setting = {"InstanceMetadataTags": "enabled" if overrides["metadataTags"] else "disabled"}
        data["MetadataOptions"] = None if overrides["metadataTags"] is None else setting
    return data


def add_version(ec2: Ec2Backend, name: str, data: Data, id: str | None = None) -> Template:
    """Makes the template if there is none of that name."""
    known = ec2.launch_template_name_to_ids.get(name)
    if id not in (None, known) and (known or id in ec2.launch_templates):
        raise Misuse(f"the launch template {name!r} cannot have the id {id!r}: one of the two is taken")
    if known:
        template = ec2.launch_templates[known]
        template.create_version(data, "")
    else:
        template = ec2.create_launch_template(name, "", data, {})
        if id:
            ec2.launch_templates[id] = ec2.launch_templates.pop(template.id)
            template.id = ec2.launch_template_name_to_ids[name] = id
    return Template(template.id, name, str(template.latest_version_number))


def keep_current(ec2: Ec2Backend, name: str, data: Data) -> Template:
    """Adds a version only if the latest differs."""
    template = ec2.launch_templates.get(ec2.launch_template_name_to_ids.get(name, ""))
    if template and template.latest_version().data == data:
        return Template(template.id, name, str(template.latest_version_number))
    return add_version(ec2, name, data)


def _encoded(user_data: UserData) -> str:
    if isinstance(user_data, str):
        return base64.b64encode(user_data.encode()).decode()
    try:
        base64.b64decode(user_data["base64"], validate=True)
    except ValueError as error:
        raise Misuse(f"userData.base64: {error}") from None
    return user_data["base64"]
