"""Parsing XML from anywhere. Entities are refused, since they can expand without bound or read other files."""

from xml.etree import ElementTree

import defusedxml.ElementTree

from netanom.core.errors import InputError


def parse_xml(data: bytes | str, name: str) -> ElementTree.Element:
    """Return the root element of a document, with no namespaces in its tags.

    Args:
        data: The document. Pass bytes where you have them, so that its own declaration sets the encoding.
        name: What messages call the file.

    >>> parse_xml(b'<network xmlns="http://sndlib.zib.de/network"><meta/></network>', "a.xml")[0].tag
    'meta'
    """
    try:
        root = defusedxml.ElementTree.fromstring(data.lstrip())
    except defusedxml.DefusedXmlException:
        message = f"{name} declares XML entities, which are refused as unsafe. Remove its <!DOCTYPE> block."
        raise InputError(message) from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{name} is not well-formed XML ({error}). Correct it or export it again.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # ElementTree writes "{namespace}tag".
    return root
