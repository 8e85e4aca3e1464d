"""Rotates the keys of the API, the agent and the server, by the steps in docs/operations.md."""

import json
import signal
import subprocess
import sys

from sayso.formats.keys import SigningKey
from tests.chaos.agents import BUYER
from tests.chaos.processes import ROOT
from tests.support.threads import until


class Rotation:
    def __init__(self, deployment, buyer):
        self._deployment, self._buyer, self._order = deployment, buyer, [0, 1]
        self._agents_key = deployment.folder.path / f"keys/{BUYER}.jwk"
        self._servers_keys = [deployment.folder.path / "keys/server.jwk"]

    def rotate_every_key(self, first):
        """Take each step on the replica `first`, and then on the other."""
        self._order = [first, 1 - first]
        old_keys = [self._deployment.api_key, self._agents_key]
        self._servers_keys.append(self._add_key())
        self._agents_key = self._add_key("--client", BUYER)
        self._buyer.use_key(self._agents_key)
        self._deployment.api_key = self._add_key("--resource", "distributor")
        for each in self._replicas("API"):
            each.restart(self._deployment.environment)
        # The minute's wait is for cached key sets, and the restarts have emptied those.
        self._keys("rotate", "--activate", "--force")
        for each in old_keys:
            self._revoke(each)

    def revoke_the_servers_old_keys(self):
        """Take the last step, which must wait until no token of those keys is in use."""
        for each in self._servers_keys[:-1]:
            self._revoke(each)

    def _add_key(self, *whose):
        private, _public = self._keys("rotate", *whose)["files"]
        return self._deployment.folder.path / private

    def _revoke(self, key_file):
        self._keys("revoke", SigningKey.load(key_file).kid)

    def _keys(self, command, *arguments):
        """Run `sayso keys …`, reload each server in turn, and return what the command printed."""
        printed = subprocess.check_output(
            [sys.executable, "-m", "sayso_cli", "keys", command, "--json", *arguments],
            env=self._deployment.environment,
            cwd=ROOT,
            process_group=0,
            timeout=60,
        )
        for each in self._replicas("server"):
            _reload(each)
        return json.loads(printed)

    def _replicas(self, part):
        return [self._deployment.replicas[part][index] for index in self._order]


def _reload(server):
    with server.log.open() as log:
        log.seek(server.log.stat().st_size)
        server.send(signal.SIGHUP)
        until(lambda: "Reloaded" in log.read())
