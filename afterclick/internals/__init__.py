"""The patches of libraries, and the uses of their private names. docs/architecture.md lists them.

Each module gets those names through `require` as it is imported, so an upgrade cannot silently undo a patch.
"""
