"""What councils and verifications leave in the record."""

from modelyard.storage.database import Database


class Audit:
    def __init__(self, database: Database) -> None:
        self._database = database
