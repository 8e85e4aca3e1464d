/** The guard's tables in the adopter's database, in SQL that PostgreSQL and SQLite both take. */

import { randomUUID } from "node:crypto";
import { now } from "./issuer.js";
import type { Revision } from "./revisions.js";
import type { Database } from "./types.js";

const TABLES = [
  `CREATE TABLE IF NOT EXISTS sayso_js_proofs (hash TEXT PRIMARY KEY, keep_until BIGINT NOT NULL)`,
  `CREATE TABLE IF NOT EXISTS sayso_js_proposals (
     id TEXT PRIMARY KEY, arguments_hash TEXT NOT NULL, revision TEXT NOT NULL)`,
  // Inserting a row here spends the approval. The unique columns hold even if every check fails.
  `CREATE TABLE IF NOT EXISTS sayso_js_outcomes (
     proposal_id TEXT PRIMARY KEY, approval_id TEXT UNIQUE, execution_id TEXT UNIQUE,
     resource TEXT NOT NULL, fingerprint TEXT NOT NULL, status TEXT NOT NULL, result TEXT NOT NULL,
     report_due BIGINT)`,
  `CREATE INDEX IF NOT EXISTS sayso_js_reports ON sayso_js_outcomes (report_due)
     WHERE report_due IS NOT NULL`,
];

export interface Proposal {
  argumentsHash: string;
  revision: Revision;
}

/** How a proposal ended. A withdrawn one has no approval and no execution. */
export interface Outcome {
  proposal_id: string;
  approval_id: string | null;
  execution_id: string | null;
  fingerprint: string;
  status: "executed" | "failed" | "withdrawn";
  /** The result, as JSON. */
  result: string;
}

export class Store<Tx> {
  readonly #database: Database<Tx>;
  readonly #resource: string;

  /** Other APIs may share the tables. Only `resource` can sign the reports of its outcomes. */
  constructor(database: Database<Tx>, resource: string) {
    this.#database = database;
    this.#resource = resource;
  }

  async prepare(): Promise<void> {
    const create = () =>
      this.transaction(async (tx) => {
        for (const statement of TABLES) await this.#query(tx, statement);
      });
    // In PostgreSQL, IF NOT EXISTS fails when another process has only just made the table.
    await create().catch(create);
    await this.#checkTransactions();
  }

  transaction<T>(work: (tx: Tx) => Promise<T>): Promise<T> {
    return this.#database.transaction(work);
  }

  /** Records the use of a DPoP proof, and returns whether it was the first. */
  spendProof(hash: string, keepUntil: number): Promise<boolean> {
    return this.transaction((tx) => this.#insertProof(tx, hash, keepUntil));
  }

  async forgetOldProofs(): Promise<void> {
    const sql = "DELETE FROM sayso_js_proofs WHERE keep_until < $1";
    await this.transaction((tx) => this.#query(tx, sql, Math.floor(now())));
  }

  async proposal(tx: Tx, id: string): Promise<Proposal | undefined> {
    const sql = "SELECT arguments_hash, revision FROM sayso_js_proposals WHERE id = $1";
    const [row] = await this.#query<{ arguments_hash: string; revision: string }>(tx, sql, id);
    return row && { argumentsHash: row.arguments_hash, revision: JSON.parse(row.revision) };
  }

  /** Stores the proposal unless its id is taken, and returns whichever proposal has the id. */
  async addProposal(tx: Tx, proposal: Proposal): Promise<Proposal> {
    const { argumentsHash, revision } = proposal;
    const sql = `INSERT INTO sayso_js_proposals (id, arguments_hash, revision) VALUES ($1, $2, $3)
                 ON CONFLICT DO NOTHING`;
    await this.#query(tx, sql, revision.identifier, argumentsHash, JSON.stringify(revision));
    return required(await this.proposal(tx, revision.identifier));
  }

  /** Returns how the proposal ended. It waits for an `apply` that is under way, which may commit. */
  async outcome(tx: Tx, proposalId: string): Promise<Outcome | undefined> {
    await this.#lock(tx, proposalId);
    const sql = "SELECT * FROM sayso_js_outcomes WHERE proposal_id = $1";
    return (await this.#query<Outcome>(tx, sql, proposalId))[0];
  }

  /**
   * Ends the proposal, and returns false if it had ended or its approval was spent. A concurrent
   * insert waits here until the first has committed or rolled back.
   */
  async addOutcome(tx: Tx, outcome: Outcome): Promise<boolean> {
    const { proposal_id, approval_id, execution_id, fingerprint, status, result } = outcome;
    await this.#lock(tx, proposal_id);
    const values = [proposal_id, approval_id, execution_id, fingerprint, status, result];
    const sql = `INSERT INTO sayso_js_outcomes (proposal_id, approval_id, execution_id,
                   fingerprint, status, result, resource, report_due)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
                 ON CONFLICT DO NOTHING RETURNING proposal_id`;
    return (await this.#query(tx, sql, ...values, this.#resource, Math.floor(now()))).length === 1;
  }

  /** Stores the result. This also fails if `apply` has rolled back, or hidden an SQL error. */
  async setResult(tx: Tx, executionId: string, result: string): Promise<Outcome> {
    const sql = "UPDATE sayso_js_outcomes SET result = $1 WHERE execution_id = $2 RETURNING *";
    return required((await this.#query<Outcome>(tx, sql, result, executionId))[0]);
  }

  /** Returns the outcomes that have waited longest for their reports to be sent. */
  unreported(limit: number): Promise<Outcome[]> {
    const sql = `SELECT * FROM sayso_js_outcomes WHERE report_due IS NOT NULL AND resource = $1
                 ORDER BY report_due LIMIT $2`;
    return this.transaction((tx) => this.#query<Outcome>(tx, sql, this.#resource, limit));
  }

  /** Marks a report as taken, or moves it to the end of the queue. */
  async recordReport(proposalId: string, wasTaken: boolean): Promise<void> {
    const due = wasTaken ? null : Math.floor(now());
    const sql = `UPDATE sayso_js_outcomes SET report_due = $1
                 WHERE proposal_id = $2 AND report_due IS NOT NULL`;
    await this.transaction((tx) => this.#query(tx, sql, due, proposalId));
  }

  /**
   * Tries a commit beside a rollback. This catches a `transaction` that opens none, one that shares
   * a connection, and a `query` that ignores `tx`. With any of them, one approval could act twice.
   */
  async #checkTransactions(): Promise<void> {
    const [kept, undone, keepUntil] = [randomUUID(), randomUUID(), Math.floor(now()) + 600];
    const rollback = new Error("This transaction must roll back.");
    const [rolledBack, committed] = await Promise.allSettled([
      this.transaction(async (tx) => {
        await this.#insertProof(tx, undone, keepUntil);
        throw rollback;
      }),
      this.spendProof(kept, keepUntil),
    ]);
    const isSound =
      rolledBack.status === "rejected" &&
      rolledBack.reason === rollback &&
      committed.status === "fulfilled" &&
      !(await this.spendProof(kept, keepUntil)) &&
      (await this.spendProof(undone, keepUntil));
    if (!isSound) {
      throw new TypeError(
        "`database.transaction` must give each call a transaction of its own, and roll back and " +
          "rethrow when the work rejects. `database.query` must run in `tx`, and return the rows.",
        committed.status === "rejected" ? { cause: committed.reason } : {},
      );
    }
  }

  /** Locks the proposal until the transaction ends. SQLite has no FOR UPDATE. */
  async #lock(tx: Tx, proposalId: string): Promise<void> {
    await this.#query(tx, "UPDATE sayso_js_proposals SET id = id WHERE id = $1", proposalId);
  }

  async #insertProof(tx: Tx, hash: string, keepUntil: number): Promise<boolean> {
    const sql = `INSERT INTO sayso_js_proofs (hash, keep_until) VALUES ($1, $2)
                 ON CONFLICT DO NOTHING RETURNING hash`;
    return (await this.#query(tx, sql, hash, keepUntil)).length === 1;
  }

  async #query<Row>(tx: Tx, sql: string, ...values: (string | number | null)[]): Promise<Row[]> {
    return (await this.#database.query(tx, sql, values)) as Row[];
  }
}

function required<Row>(row: Row | undefined): Row {
  if (!row) throw new Error("A row of the guard's is gone. A hook must not end the transaction.");
  return row;
}
