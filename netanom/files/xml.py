"""XML from anywhere: entities are refused, and namespaces are dropped."""

from xml.etree.ElementTree import Element, ParseError, fromstring

from defusedxml import DefusedXmlException, ElementTree

from netanom.core.errors import InputError


def parse_xml(data: bytes | str, name: str) -> Element:
    """The root element. Pass bytes where you have them, so that the file's own declaration sets the encoding.

    >>> parse_xml(b'<network xmlns="http://sndlib.zib.de/network"><meta/></network>', "a.xml")[0].tag
    'meta'
    """
    # Entities need a DOCTYPE. Without one, the standard parser is as safe and three times as quick.
    plain = isinstance(data, bytes) and b"<!DOCTYPE" not in data.replace(b"\0", b"")
    try:
        root = (fromstring if plain else ElementTree.fromstring)(data.lstrip())
    except DefusedXmlException:
        raise InputError(
            f"{name} declares XML entities, which are refused as unsafe. Remove its <!DOCTYPE> block."
        ) from None
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(f"{name} is not well-formed XML ({error}). Correct it or export it again.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root
