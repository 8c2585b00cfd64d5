"""The machine around the product: files, folders, git and the log of faults. Every hook imports this package."""
