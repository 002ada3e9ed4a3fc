"""XML from anywhere: entities are refused, and namespaces are dropped."""

from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from netanom.core.errors import InputError


def parse_xml(data: bytes | str, name: str) -> Element:
    """The root element. Pass bytes where you have them, so that the file's own declaration sets the encoding.

    >>> parse_xml(b'<network xmlns="http://sndlib.zib.de/network"><meta/></network>', "a.xml")[0].tag
    'meta'
    """
    try:
        root = ElementTree.fromstring(data.lstrip())
    except DefusedXmlException:
        raise InputError(
            f"{name} declares XML entities, which are refused as unsafe. Remove its <!DOCTYPE> block."
        ) from None
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(f"{name} is not well-formed XML ({error}). Mend it or export it again.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root
