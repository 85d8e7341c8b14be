"""Care of the database: taking measurements back, backing up, and merging one database into another."""
