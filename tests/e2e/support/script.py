"""The record of a server's calls, and the ways in which a test makes them go wrong."""

import math
import threading
import time

import grpc

from support.wait import wait_until

ALWAYS = math.inf


class Status(Exception):
    """Raised by a handler to fail its call, as in Status("NOT_FOUND", "no such volume")."""

    def __init__(self, code, message=""):
        super().__init__(code, message)
        self.code, self.message = grpc.StatusCode[code], message


class Call:
    def __init__(self, server, method, path, request):
        self.server, self.method, self.path, self.request = server, method, path, request
        self.arrived = time.monotonic()
        self.ended = None
        self.code = None  # once it has ended: "OK", "INTERNAL", ...
        self.paused = False  # by a script
        self.late = False  # takes effect out of turn
        self.abandoned = threading.Event()  # the caller no longer waits

    def __repr__(self):
        subject = getattr(self.request, "volume_id", "") or getattr(self.request, "name", "")
        return f"<{self.method} {subject} {self.code or 'in flight'}>"


class Rule:
    """Applies to the next `times` calls of a method that match. Other keywords name fields of the
    request and their values; `when` is a predicate on the request."""

    def __init__(self, method, action, times=1, when=None, **fields):
        self.method, self.action, self.times = method, action, times
        self.when, self.fields = when, fields
        self.calls = []
        self.released = threading.Event()
        self.discarded = False

    def takes(self, call):
        return (self.method in (call.method, "*") and len(self.calls) < self.times
                and not self.released.is_set()
                and all(getattr(call.request, k, None) == v for k, v in self.fields.items())
                and (not self.when or self.when(call.request)))

    def wait(self, count=1):
        """Waits until the rule has caught `count` calls, and returns the last of them."""
        __tracebackhide__ = True
        wait_until(lambda: sum(call.paused or bool(call.code) for call in self.calls) >= count,
                   f"call {count} of {self.method}")
        return self.calls[count - 1]

    def release(self):
        """Ends the rule. Returns when the calls that it held have finished."""
        self.released.set()
        wait_until(lambda: all(call.code for call in self.calls), f"{self.method} to finish")

    def discard(self):
        """Like release, but calls that have not taken effect never will."""
        self.discarded = True
        self.release()

    def pause(self, call, duration_s=None):
        call.paused = True
        self.released.wait(duration_s)
        if self.discarded:
            raise Status("UNAVAILABLE", "the call was lost")


class Script:
    """Each scripting method returns its Rule, and takes the keywords of one. "*" is any method."""

    def __init__(self):
        self.lock = threading.RLock()
        self.history = []
        self.rules = []

    def intercept(self, method, action, **match):
        """Answers with action(rule, call, perform), where perform() does the real work."""
        rule = Rule(method, action, **match)
        with self.lock:
            self.rules.append(rule)
        return rule

    def fail(self, method, code="INTERNAL", message="scripted failure", after=False, **match):
        """Answers with an error; with `after`, having done the work all the same."""
        def action(rule, call, perform):
            if after:
                perform()
            raise Status(code, message)
        return self.intercept(method, action, **match)

    def lie(self, method, reply=b"", **match):
        """Answers OK and does nothing. The reply is a message, a dict of fields, or raw bytes."""
        return self.intercept(method, lambda rule, call, perform: reply, **match)

    def delay(self, method, duration_s, **match):
        def action(rule, call, perform):
            rule.pause(call, duration_s)
            return perform()
        return self.intercept(method, action, **match)

    def hold(self, method, **match):
        """Stops before the work until the rule is released, even if the caller gives up."""
        return self.delay(method, None, **match)

    def hold_reply(self, method, **match):
        """Does the work, then stops until the rule is released."""
        def action(rule, call, perform):
            reply = perform()
            rule.pause(call)
            return reply
        return self.intercept(method, action, **match)

    def drop_reply(self, method, **match):
        """Does the work, and says nothing for as long as the caller waits."""
        def action(rule, call, perform):
            perform()
            call.paused = True
            wait_until(lambda: call.abandoned.is_set() or rule.released.is_set(),
                       timeout_s=math.inf)
            raise Status("UNAVAILABLE", "the reply was lost")
        return self.intercept(method, action, **match)

    def land_late(self, method, **match):
        """Says nothing, and does the work when the rule is released, whatever came in between."""
        def action(rule, call, perform):
            call.late = True
            rule.pause(call)
            perform()
            raise Status("UNAVAILABLE", "the reply was lost")
        return self.intercept(method, action, **match)

    def heal(self):
        """Ends every rule. Held calls are lost."""
        for rule in list(self.rules):
            rule.discard()

    def rule_for(self, call):
        with self.lock:
            self.history.append(call)
            rule = next((rule for rule in self.rules if rule.takes(call)), None)
            if rule:
                rule.calls.append(call)
            return rule

    def calls(self, *methods, **fields):
        """The calls so far of these methods, or of all, whose requests have these fields."""
        return [call for call in list(self.history) if (not methods or call.method in methods)
                and all(getattr(call.request, k, None) == v for k, v in fields.items())]

    def count(self, method, **fields):
        return len(self.calls(method, **fields))

    def wait_for(self, method, count=1, **fields):
        """Waits until `count` calls of method have ended or been paused; returns the last."""
        __tracebackhide__ = True

        def reached():
            found = [call for call in self.calls(method, **fields) if call.paused or call.code]
            return found[count - 1:]
        return wait_until(reached, f"call {count} of {method}")[0]

    def forget_calls(self):
        with self.lock:
            self.history = []
            self.rules = [rule for rule in self.rules if not rule.released.is_set()]
