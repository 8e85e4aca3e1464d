"""What an operator does to a running system."""

from contextlib import contextmanager

from click.testing import CliRunner

from authz_server.directory import clients, invitations, people
from authz_server.store.transaction import Transaction
from sayso.ids import new_secret
from sayso.storage.audit import AuditContext
from sayso_cli.main import COMMANDS, main

# A command is imported at its first use, and would keep any limit that a test had patched by then.
for name in COMMANDS:
    main.get_command(None, name)


class Operator:
    """The methods of `World` that act as the operator. They rely on the attributes of `Parts`."""

    @contextmanager
    def operator(self):
        """Yield a transaction on the server's database, as a command would open one."""
        with self.engines["server"].begin() as db:
            yield (tx := Transaction(db, self.config, self.clock, AuditContext("test")))
            tx.write_audit_rows()

    def command(self, *arguments, **options):
        """Run `sayso …` in this process, on this server's and this API's databases."""
        given = {
            **self.environment,
            "SAYSO_GUARD_DATABASE_URL": self.urls["api"],
            "SAYSO_CONFIG": str(self.config_file),
        }
        return CliRunner(env=given).invoke(
            main, list(map(str, arguments)), catch_exceptions=False, **options
        )

    def person_id(self, username):
        with self.operator() as tx:
            return people.by_username(tx, username).id

    def disable(self, name, disabled=True):
        """Disable a client or a person, or enable them again."""
        with self.operator() as tx:
            if name in self.config.clients:
                clients.set_disabled(tx, name, disabled)
            else:
                people.set_disabled(tx, people.by_username(tx, name).id, disabled)

    def set_roles(self, username, *roles):
        with self.operator() as tx:
            people.set_roles(tx, people.by_username(tx, username).id, roles)

    def invite(self, username):
        secret = new_secret()
        with self.operator() as tx:
            invitations.issue(tx, people.by_username(tx, username).id, secret)
        return invitations.uri(self.config, secret)
