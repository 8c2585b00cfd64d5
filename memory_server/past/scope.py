"""Which part of the past is a project's.

An episode is filed under the clone that it was learned in, its writer. So when projects are joined or split,
each clone's past goes with it, and nothing has to be moved.
"""

from typing import Any

from memory_server.core import Core
from memory_server.projects.writers import writers_of
from memory_server.store.episodes import EpisodeFilter


def project_filter(core: Core, **conditions: Any) -> EpisodeFilter:
    """A filter with these conditions over the episodes of the caller's project."""
    return EpisodeFilter(writers=writers_of(core), **conditions)
