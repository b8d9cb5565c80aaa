"""Encoded images in, pixels out. Nothing here opens a file.

The message of a `DataError` from this package is a predicate, such as "is truncated. ...":
the caller puts the name of the file or record before it.
"""
