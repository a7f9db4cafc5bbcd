"""From the text of a formula to a frozen encoding that turns columns into blocks. Nothing here runs user code."""
