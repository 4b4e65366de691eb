"""Reading a table from a file, as people really save them.

What has one meaning is read. What has two, or none, is an error that names the row, the column and
the cure. `reading.py` is the place to start. It gets rows from `text` or `workbook`, has `header`
find the column names and `body` parse what is below, turns columns into values with `cells`, and
has `totals` look for rows that only sum up others.
"""
