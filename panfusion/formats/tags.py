"""What a picture's file says about it.

Tags are named as in OpenImageIO, such as `GPano:PoseRollDegrees`.
"""

import json
import math
import re
from contextlib import suppress
from xml.etree import ElementTree

import OpenImageIO as oiio

Tags = dict[str, str]

_NAMESPACES = {
    "urn:panfusion:1": "panfusion",
    "http://ns.google.com/photos/1.0/panorama/": "GPano",
    "http://ns.adobe.com/hdr-gain-map/1.0/": "hdrgm",
    "http://purl.org/dc/elements/1.1/": "dc",
}
_RIGHTS = ("Copyright", "dc:rights", "IPTC:CopyrightNotice")
_MAX_RIGHTS = 300  # characters


def as_text(data: bytes) -> str:
    """PNG's own text is Latin-1, and older programs write that into other formats too."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


def from_spec(spec: oiio.ImageSpec) -> Tags:
    """Its attributes that are one text or one number."""
    tags = {}
    for attribute in spec.extra_attribs:
        if attribute.type == oiio.TypeString:
            tags[attribute.name] = as_text(spec.get_bytes_attribute(attribute.name))
        elif attribute.type in (oiio.TypeInt, oiio.TypeFloat):
            tags[attribute.name] = str(attribute.value)
    return tags


def from_xmp(packet: bytes) -> Tags:
    """A tag may be an attribute or an element. The items of a list are joined with spaces."""
    tags = {}
    with suppress(ElementTree.ParseError):  # the picture is good all the same
        for element in ElementTree.fromstring(packet.strip(b"\0 \r\n")).iter():
            for name, value in (*element.items(), (element.tag, None)):
                namespace, _, local = name.removeprefix("{").partition("}")
                if namespace in _NAMESPACES:
                    text = (
                        " ".join(" ".join(element.itertext()).split()) if value is None else value
                    )
                    tags[f"{_NAMESPACES[namespace]}:{local}"] = text
    return tags


def from_radiance(data: bytes) -> Tags:
    """From the header of an .hdr file, of which OpenImageIO keeps no comments and only the last
    exposure.
    """
    text = re.split(rb"\r?\n\r?\n", data[: 2**20], maxsplit=1)[0].decode("latin-1")
    exposures = re.findall(r"(?m)^EXPOSURE=\s*(\S+)", text)
    tags = {"EXPOSURE": str(math.prod(map(float, exposures)))}
    tags |= dict(re.findall(r"(?m)^(FORMAT|PRIMARIES)=\s*(.*\S)", text))
    with suppress(ValueError, AttributeError, RecursionError):  # another program's comments
        ours = json.loads("".join(re.findall(r"(?m)^# (.*)", text)))
        tags |= {f"panfusion:{key}": str(value) for key, value in ours.items()}
    return tags


def header_of(tags: Tags) -> dict[str, str]:
    """What a result of ours records. Another maker's copyright notice stands for its licence."""
    header = {
        name.removeprefix("panfusion:"): value
        for name, value in tags.items()
        if name.startswith("panfusion:")
    }
    notices = (" ".join(tags.get(name, "").replace("\0", " ").split()) for name in _RIGHTS)
    notice = next(filter(None, notices), None)
    if notice is not None:
        header.setdefault("licence", notice[:_MAX_RIGHTS])
    return header
