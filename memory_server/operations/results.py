"""The types that operations return, for a front end that hands them on."""

from memory_server.guard.check import Checked
from memory_server.memories.remember import Remembered
from memory_server.memories.reverting import Undone
from memory_server.past.learning_run import Learned
from memory_server.transfer.records import Imported
from memory_server.upkeep.journal import Report

__all__ = ["Checked", "Imported", "Learned", "Remembered", "Report", "Undone"]
