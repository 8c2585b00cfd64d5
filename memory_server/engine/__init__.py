"""The engine, which is one process for each home folder, and the two thin commands that reach it.

`relay` is `memserver serve`, and `hook` is `memserver hook`. Both get a connection from `link`. At its other end,
`listener` hands the connection to `service`. `protocol` describes the lines that pass.
"""
