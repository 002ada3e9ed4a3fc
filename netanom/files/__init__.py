"""Reading and writing files of any content: text, tables, arrays, XML, archives and downloads."""
