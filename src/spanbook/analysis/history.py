"""Tells what is new in a prompt from the history that is sent again with it."""

from typing import Any

import msgspec

from spanbook.model.messages import Chain, Message, read_messages

Key = int

_START = 0
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class History:
    """The prompts and answers so far, as a tree in which a node is a message after exactly those before it.

    So a message that is said twice is two nodes. Each link of a chain is read once, however many prompts begin with it.
    """

    def __init__(self) -> None:
        # Where the last prompt or answer ended.
        self.node = _START
        self._next: dict[tuple[int, Key], int] = {}
        self._latest: dict[Key, int] = {}
        self._ends: dict[Chain, int] = {}
        # The ends of prompts whose answer was not recorded. It is first seen in the next prompt.
        self._unanswered: set[int] = set()
        # The user's messages that no message of the model comes before.
        self._openings: dict[int, str | None] = {_START: None}
        self._thoughts: set[str | None] = set()

    @property
    def opening(self) -> str | None:
        """The user's last message in the prompt just read, if the model has not spoken in that prompt."""
        return self._openings.get(self.node)

    def read_prompt(self, prompt: Any, after: int | None = None) -> list[Message]:
        """Return a prompt's new messages, and any system messages that are read on the way.

        `after` is the node at which a prompt goes on, if it has no history of its own.
        """
        link: Chain | None = prompt if isinstance(prompt, Chain) and not after else Chain(None, [prompt])
        unread = []
        while link is not None and link not in self._ends:
            unread.append((link, [message for item in link.added for message in read_messages(item)]))
            link = link.earlier
        self.node = (after or _START) if link is None else self._ends[link]
        new, is_all_new = [], self.node == _START
        for link, messages in reversed(unread):
            # History that was cut or rewritten leaves the tree. It lasts up to the model's last known message.
            known = (at for at, each in enumerate(messages) if each.role == "assistant" and key(each) in self._latest)
            resent = max(known, default=-1)
            for at, message in enumerate(messages):
                if self._follow(message, may_be_resent=at <= resent):
                    new.append(message)
                else:
                    is_all_new = False
            self._ends[link] = self.node
        if is_all_new:
            _mark_earlier_turns(new)
        return new

    def add_answer(self, answer: list[Message]) -> bool:
        """Put the model's answer after the prompt just read. False if that prompt already had the same answer."""
        if not answer:
            self._unanswered.add(self.node)
        return any([self._follow(message, may_be_resent=False) for message in answer])  # noqa: C419

    def _follow(self, message: Message, *, may_be_resent: bool) -> bool:
        """Move on by one message, and say whether it is new."""
        if message.role == "system":
            return True
        is_new_thought = message.reasoning not in self._thoughts
        self._thoughts.add(message.reasoning)
        if message.reasoning and not message.text:  # a prompt may or may not repeat it
            return is_new_thought
        name, before = key(message), self.node
        is_late_answer = message.role == "assistant" and before in self._unanswered
        node = self._next.get((before, name))
        if node is None and may_be_resent and not is_late_answer:
            node = self._latest.get(name)
        self.node = self._latest[name] = node or len(self._next) + 1
        if node is None:
            self._next[before, name] = self.node
            if is_late_answer:
                self._unanswered.add(self.node)
            elif message.role == "user" and before in self._openings:
                self._openings[self.node] = message.text
        return node is None


def key(message: Message) -> Key:
    """What stays the same when a message is sent again: not a call's id, a result's text, or white space.

    It is a hash, since a copy of each text would double a conversation's memory.
    """
    if message.tool and message.arguments is not None:
        return hash((message.tool, _encode_sorted(message.arguments)))
    if message.role == "tool" and message.call_id:
        return hash(("result", message.call_id))
    return hash((message.role, "".join((message.text or "").split())))


def _mark_earlier_turns(prompt: list[Message]) -> None:
    """Mark all up to the model's last message as history, unless that ends the prompt and so only begins an answer."""
    is_history = has_reply = False
    for message in reversed(prompt):
        is_history = is_history or (has_reply and message.role == "assistant")
        has_reply = has_reply or message.role != "assistant"
        message.is_history = is_history and message.role != "system"
