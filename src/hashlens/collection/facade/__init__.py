"""The parts of `Collection`, one for each group of methods. Each inherits only from `CollectionBase`."""
