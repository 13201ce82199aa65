"""In-memory resources that clients create and later refer to by id."""

import threading

from cachetools import LRUCache
from fastapi import HTTPException


class ResourceCache[Resource]:
    """A thread-safe LRU cache in which a missing id is a 404 with `missing_detail`."""

    def __init__(self, max_size: int, missing_detail: str) -> None:
        self._resources = LRUCache[str, Resource](max_size)
        self._missing_detail, self._lock = missing_detail, threading.Lock()

    def __setitem__(self, resource_id: str, resource: Resource) -> None:
        with self._lock:
            self._resources[resource_id] = resource

    def __getitem__(self, resource_id: str) -> Resource:
        with self._lock:
            if resource_id not in self._resources:
                raise HTTPException(404, self._missing_detail)
            return self._resources[resource_id]
