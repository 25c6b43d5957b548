"""The engine for domains too large to list: the measured tables first, and then records that have them.

`regions` lays out the tables and their shared margins, and `propagation` finds their joint posterior. For
each draw of them, `making` deals a data set along the `junction` tree, with the `dependence` left out.
"""
