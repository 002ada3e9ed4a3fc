"""Parsing XML from anywhere.

ElementTree never opens another file or an address. Its parser, Expat, has bounded how far entities expand since its
version 2.4, but a large file may still grow a hundredfold. No format that netanom reads needs entities, so they are
refused.
"""

from xml.etree import ElementTree

from netanom.core.errors import InputError


def parse_xml(data: bytes | str, name: str) -> ElementTree.Element:
    """Return the root element of a document, with no namespaces in its tags.

    Args:
        data: The document. Pass bytes where you have them, so that its own declaration sets the encoding.
        name: What messages call the file.

    >>> parse_xml(b'<network xmlns="http://sndlib.zib.de/network"><meta/></network>', "a.xml")[0].tag
    'meta'
    """
    markup = data.encode() if isinstance(data, str) else data
    # Every encoding that Expat reads writes markup as ASCII, with zero bytes between the letters in UTF-16.
    if b"<!ENTITY" in markup.replace(b"\0", b""):
        raise InputError(f"{name} declares XML entities, which are refused as unsafe. Remove its <!DOCTYPE> block.")
    try:
        root = ElementTree.fromstring(data.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{name} is not well-formed XML ({error}). Correct it or export it again.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # ElementTree writes "{namespace}tag".
    return root
