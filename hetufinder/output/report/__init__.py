"""The report: one HTML file, with nothing outside it, in which a run is judged and reviewed.

The modules here gather numbers and pixels as plain data. The page's scripts, in ``templates/``,
draw them at the size of the reader's window.
"""
