"""The real runtimes, each in a process of its own: a kernel may abort on a model."""

from tucano.runtime.remote import Remote

__all__ = ["Remote"]
