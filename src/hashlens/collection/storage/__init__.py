"""The store on disk: the SQLite catalog and the row files. Every SQL statement is in this package."""
