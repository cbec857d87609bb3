"""Groups of observations that a policy or a proof treats alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from verilmdp.model import limits
from verilmdp.model.indexing import Indices, entries_of, owners, require_indices, require_offsets

NO_SLOT = -1


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each step-state and action has a partition, which is a list of groups of observations.

    An observation's slot is the position of the first group in the partition that holds it.
    """

    partition: Indices
    """[step_state * actions + action]"""
    first_group: Indices
    """Partition i lists the groups from first_group[i] to first_group[i + 1]."""
    group: Indices
    first_observation: Indices
    """Group i holds the observations from first_observation[i] to first_observation[i + 1]."""
    observation: Indices

    def require_well_formed(self, pairs: int, observations: int) -> None:
        partitions, groups = len(self.first_group) - 1, len(self.first_observation) - 1
        require_indices("grouping", "partition", self.partition, pairs, max(partitions, 0))
        require_offsets(
            "grouping", "first_group", self.first_group, max(partitions, 0), len(self.group)
        )
        require_indices("grouping", "group", self.group, None, max(groups, 0))
        first, listed = self.first_observation, len(self.observation)
        require_offsets("grouping", "first_observation", first, max(groups, 0), listed)
        require_indices("grouping", "observation", self.observation, None, observations)
        members = int(np.diff(first)[self.group].sum())
        limits.require_size("observations in partitions", members, limits.TABLE_ENTRIES)

    def sizes(self, partition: Indices) -> Indices:
        return self.first_group[partition + 1] - self.first_group[partition]

    def slot(self, partition: Indices, observation: Indices) -> Indices:
        """NO_SLOT where no group of the partition holds the observation."""
        keys, slots = self._index
        wanted = partition << 32 | observation
        at = keys.searchsorted(wanted)
        return np.where(keys[at] == wanted, slots[at], NO_SLOT)

    @cached_property
    def _index(self) -> tuple[Indices, Indices]:
        listed, member = entries_of(self.first_observation, self.group)
        partition = owners(self.first_group)[listed]
        keys = partition << 32 | self.observation[member]
        order = keys.argsort(kind="stable")
        slots = (listed - self.first_group[partition])[order]
        return np.append(keys[order], np.iinfo(np.int64).max), np.append(slots, NO_SLOT)
