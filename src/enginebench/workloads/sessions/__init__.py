"""Recorded conversations, read from the logs and traces that people have."""

from enginebench.workloads.sessions.formats import log_files
from enginebench.workloads.sessions.log import Log, read_sessions
from enginebench.workloads.sessions.model import Conversation, Description, Message, Turn

__all__ = ["Conversation", "Description", "Log", "Message", "Turn", "log_files", "read_sessions"]
