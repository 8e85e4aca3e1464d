/**
 * The agent's side of one action, from its proposal to its outcome.
 *
 * 1. Propose the action to the API, which writes and signs a revision of it.
 * 2. Ask the authorization server for a person's approval of that revision.
 * 3. Poll the server until the approval can be redeemed for a token.
 * 4. Execute the proposal at the API, with that token.
 *
 * `#attempt` takes step 1, and `#askAndExecute` the other three. Every step is safe to repeat, so
 * the agent keeps no state: whatever goes wrong, it recovers by starting again at step 1. A gateway
 * may execute at step 1, if its operator said that such a call needs no approval. Its calls may also
 * take minutes, and `#follow` waits for them.
 */

import { Answer } from "./answer.js";
import type { ApiClient } from "./api-client.js";
import * as asking from "./asking.js";
import { BackchannelResponse, Execution, isOpen, Proposal, REVISES, Token } from "./documents.js";
import { isObject, type JsonObject } from "./json.js";
import { AgentError, isOutage, type Standing } from "./outcome.js";
import * as proposer from "./proposer.js";
import * as running from "./running.js";

const MAX_ATTEMPTS = 4;
const ANYONE = "role:*"; // whoever the rule names
const USUAL_CALL = 40; // seconds for which even a flow with no `wait` follows a call that it started
const EXECUTOR_POLL = 2; // seconds between reads of a proposal that another client executes
// Even a call that does not wait makes these pauses while it is that client's turn, so that it can
// return the code and the link.
const QUICK_PAUSES = [0.15, 0.15, 0.3, 0.6, 1.2];

// A refusal's reason is an OAuth error code, a problem type, or the state of the approval.
// With these reasons, the approval has been used.
const MAY_HAVE_RUN = ["already-executed", "claimed", "unconfirmed", "executed", "compensated"];
// These refuse a token or the request for one, and the approval may still stand. If they persist,
// as they do at a replica that lacks the server's new key, they throw `AgentError`.
const TOKEN_REFUSED = ["invalid_grant", "invalid-token"];
// With these, the proposal or its approval changed during the attempt. The next one learns how.
const START_OVER = [
  ...MAY_HAVE_RUN,
  ...TOKEN_REFUSED,
  ...["revision-changed", "superseded", "withdrawn", "failed"],
];

const CANNOT_REVISE: Standing = {
  status: "refused",
  reason: "cannot-revise",
  detail: `This API cannot revise a proposal. Leave out ${REVISES}, to make a new one.`,
};
const ALREADY_CORRECTED: Standing = {
  status: "refused",
  reason: "already-corrected",
  detail:
    "A person asked for changes, and a corrected request has replaced this one. " +
    "These arguments were not carried out.",
};

export interface FlowOptions {
  wait?: number;
  approver?: string;
  message?: string;
  /** If false, the flow stops before step 4, and returns `pending` with the reason `approved`. */
  executes?: boolean;
  /** If true, a new key does not get round a recent denial. */
  joinsDenied?: boolean;
  /** If true, the flow waits for a gateway's running call however long that takes. */
  followsToEnd?: boolean;
}

/** Step 1 proposes or reads. It is given the proposal's id once an earlier answer has named it. */
type GetProposal = (proposalId?: string) => Promise<Answer>;

/** Takes one action as far as it can go within `wait` seconds. */
export class Flow {
  readonly #api: ApiClient;
  readonly #action: string;
  readonly #options: FlowOptions;
  readonly #executes: boolean;
  readonly #hasHints: boolean;
  readonly #waitUntil: number;
  #corrections?: number; // those of the proposal when this flow first saw it

  constructor(api: ApiClient, action: string, options: FlowOptions = {}) {
    const { wait = 0, approver = ANYONE, message, executes = true } = options;
    if (typeof wait !== "number" || !(wait >= 0)) {
      throw new TypeError("`wait` must be a number of seconds, and not negative.");
    }
    this.#api = api;
    this.#action = action;
    this.#options = options;
    this.#executes = executes;
    this.#hasHints = approver !== ANYONE || Boolean(message);
    this.#waitUntil = api.now() + wait;
  }

  /** Proposes the action, or finds the proposal that has this key, and takes it from there. */
  run(args: JsonObject, key: string | null): Promise<Standing> {
    const options = { key, joinsDenied: this.#options.joinsDenied, passes: this.#executes };
    // With no key, proposing again would replace a proposal that was withdrawn meanwhile.
    const getProposal: GetProposal = (id) =>
      id && key === null ? this.#read(id) : this.#api.propose(this.#action, args, options);

    return this.#withContactInOutages(async () => {
      const { executor } = await this.#api.action(this.#action);
      if (this.#hasHints && this.#isAnother(executor)) throw proposer.hintsRefused();
      if (args[REVISES] && !(await this.#canRevise())) return CANNOT_REVISE;
      const standing = await this.#attemptUntilSettled(getProposal);
      return this.#follow(standing, { hasStartedIt: !standing.isRepeat });
    });
  }

  /** Reads an existing proposal, or a gateway's call of a tool, and takes it from there. */
  resume(id: string): Promise<Standing> {
    return this.#withContactInOutages(async () => {
      if (await this.#api.isCollected(this.#action)) {
        const call = (await this.#api.readCall(this.#action, id)).read(Execution);
        return this.#follow(
          { ...running.standingOf(call), proposalId: id },
          { hasStartedIt: false },
        );
      }
      const standing = await this.#attemptUntilSettled(() => this.#read(id));
      // A running call is being collected, and not repeated.
      const isRepeat = standing.isRepeat && standing.reason !== "running";
      return this.#follow({ ...standing, isRepeat }, { hasStartedIt: !standing.isRepeat });
    });
  }

  /** Withdraws the proposal. If it has already ended, this returns how it ended. */
  async cancel(id: string): Promise<Standing> {
    // A call of a tool has been sent, and cannot be taken back.
    if (await this.#api.isCollected(this.#action)) return this.resume(id);
    let answer = await this.#api.withdraw(this.#action, id);
    if (answer.code === "proposal-closed") answer = await this.#api.read(this.#action, id);
    const proposal = answer.read(Proposal);
    const ended = standingIfEnded(proposal);
    if (!ended) throw new AgentError("The API did not withdraw it.", { reason: "unexpected" });
    if (ended.reason !== "running") return about(proposal, ended);
    const detail = `It is too late to take it back. ${ended.detail}`;
    return about(proposal, { ...ended, detail, isRepeat: false });
  }

  /** Reads the proposal. A failed read is no verdict on the action, so it throws. */
  async #read(id: string): Promise<Answer> {
    const answer = await this.#api.read(this.#action, id);
    if (!answer.ok) throw answer.error();
    return answer;
  }

  /** An API that cannot revise might take the id for one more argument, and make a new proposal. */
  async #canRevise(): Promise<boolean> {
    const offers = (await this.#api.offers()).filter(({ name }) => name === this.#action);
    return offers.every(
      ({ schema }) => isObject(schema.properties) && REVISES in schema.properties,
    );
  }

  /** Starts again at step 1 for as long as a refusal says that something changed meanwhile. */
  async #attemptUntilSettled(getProposal: GetProposal): Promise<Standing> {
    let standing = await this.#attempt(getProposal);
    for (let count = 1; count < MAX_ATTEMPTS && isRefusedFor(START_OVER, standing); count++) {
      const next = await this.#attempt(getProposal, standing.proposalId);
      // Once the approval has been used, only the proposal itself can say that nothing ran.
      if (isRefusedFor(MAY_HAVE_RUN, standing) && next.problem && !next.proposalId) break;
      standing = next;
    }
    const { detail, reason, problem, proposalId } = standing;
    // The approval was used, yet the API shows no execution. Its database may have been restored
    // from a backup, so nobody can say that the action did not run.
    if (isRefusedFor(MAY_HAVE_RUN, standing)) return { ...running.unconfirmed(detail), proposalId };
    if (reason && isRefusedFor(TOKEN_REFUSED, standing))
      throw new AgentError(detail, { reason, problem });
    // An agent that restarts needs the id for `revises`.
    if (reason === "already-corrected" && typeof problem?.proposal === "string")
      return { ...standing, proposalId: problem.proposal };
    return standing;
  }

  /** Gets the proposal and acts on it. This repeats only to wait out a limit. */
  async #attempt(getProposal: GetProposal, proposalId?: string): Promise<Standing> {
    const answer = await getProposal(proposalId); // step 1
    if (!answer.ok) return refusedProposal(answer);
    // A gateway would have executed it, and we may not yet.
    if (answer.status === 204) return asking.pending("It needs no approval.", "approved");
    const proposal = answer.read(Proposal);

    if (this.#isAnother(proposal.executor))
      return this.#followExecutor(proposal, answer.hasCreated);
    const ended = this.#standingIfOver(proposal);
    if (ended) {
      const hasPassedNow = answer.hasCreated && proposal.execution?.passed;
      return about(proposal, { ...ended, isRepeat: ended.isRepeat && !hasPassedNow });
    }

    const standing = await this.#askAndExecute(proposal);
    const seconds = Math.min(standing.retryAfter ?? 0, this.#secondsLeft);
    if (seconds <= 0) return about(proposal, standing);
    await this.#api.pause(seconds);
    return this.#attempt(getProposal, proposal.id);
  }

  /** Asks for approval, and executes if it is given in time. Asking again prompts nobody. */
  async #askAndExecute(proposal: Proposal): Promise<Standing> {
    const { approver = ANYONE, message = "" } = this.#options;
    const asked = await this.#api
      .ask(this.#action, proposal, approver, message) // step 2
      .catch(asking.pendingIfOverLimit);
    if (!(asked instanceof Answer)) return asked;
    if (!asked.ok) return asking.refused(asked);
    const request = asked.read(BackchannelResponse);
    const link = { approvalUri: request.approval_uri, bindingCode: request.binding_code };

    const polled = await asking.poll(this.#api, request, this.#waitUntil); // step 3
    if (asking.isUndecided(polled))
      return { ...asking.pending("A person has been asked."), ...link };
    if (!polled.ok) return { ...asking.refused(polled), ...link };
    const { access_token: token, comment } = polled.read(Token);
    if (!this.#executes) return { ...asking.pending("It is approved.", "approved"), ...link };

    const standing = await this.#execute(proposal, token); // step 4
    // Beside a revocation, an approver's "Go ahead" would pass for the words of the revoker.
    const hasFallenThrough = standing.status === "refused" && !standing.executionId;
    return { ...standing, ...link, ...(!hasFallenThrough && { comment }) };
  }

  /** Executes the proposal. Without a clear answer, the outcome is `unconfirmed`. */
  async #execute(proposal: Proposal, token: string): Promise<Standing> {
    let answer: Answer;
    try {
      answer = await this.#api.execute(proposal, token);
      if (answer.ok) return running.standingOf(answer.read(Execution));
    } catch (error) {
      if (isOutage(error)) return running.unanswered(error.message); // a retry may have got through
      const isUnreadable = error instanceof AgentError && error.reason === "unexpected";
      if (isUnreadable) return running.unconfirmed(error.message);
      throw error;
    }
    if (answer.code === "too-many-running") {
      // The approval is not claimed, and still stands.
      const detail = "It is approved, and not sent yet, because too many calls are running.";
      return {
        status: "pending",
        detail,
        reason: answer.code,
        retryAfter: answer.error().retryAfter,
      };
    }
    return answer.status >= 500 ? running.unanswered(answer.detail) : asking.refusedByApi(answer);
  }

  /** Waits for a call that is running. Any other outcome is returned as it is. */
  async #follow(
    standing: Standing,
    { hasStartedIt }: { hasStartedIt: boolean },
  ): Promise<Standing> {
    if (standing.reason !== "running") return standing;
    const usual = Math.max(this.#waitUntil, this.#api.now() + (hasStartedIt ? USUAL_CALL : 0));
    const until = this.#options.followsToEnd ? Infinity : usual;
    const { status, detail, reason, result } = await running.follow(
      this.#api,
      this.#action,
      standing,
      until,
    );
    const isRepeat = standing.isRepeat && reason !== "running";
    return { ...standing, status, detail, reason, result, isRepeat };
  }

  /**
   * Watches another client ask for the proposal and execute it.
   *
   * This only reads. Proposing again would have a person asked anew after each expiry.
   */
  async #followExecutor(first: Proposal, isNew: boolean): Promise<Standing> {
    if (isOpen(first) && this.#hasHints) {
      // An API of the first release does not say beforehand who executes.
      if (isNew) (await this.#api.withdraw(this.#action, first.id)).read(Proposal);
      throw proposer.hintsRefused();
    }
    const quickPauses = [...QUICK_PAUSES];
    let proposal = first;
    while (true) {
      const ended = this.#standingIfOver(proposal);
      const standing = ended
        ? { ...ended, isRepeat: ended.isRepeat && !isOpen(first) }
        : await proposer.standing(this.#api, proposal);
      const isExecutorsTurn = ended
        ? proposal.status === "executing"
        : standing.reason === "unasked" || standing.reason === "decided";
      if (standing.status !== "pending" && !isExecutorsTurn) return about(proposal, standing);
      const quick = isExecutorsTurn ? quickPauses.shift() : undefined;
      const seconds = quick ?? Math.min(EXECUTOR_POLL, this.#secondsLeft);
      if (seconds <= 0) return about(proposal, standing);
      await this.#api.pause(seconds);
      proposal = (await this.#api.read(this.#action, proposal.id)).read(Proposal);
    }
  }

  /** A proposal is also over for this flow if another call has corrected it meanwhile. */
  #standingIfOver(proposal: Proposal): Standing | undefined {
    this.#corrections ??= proposal.corrections;
    return proposal.corrections === this.#corrections
      ? standingIfEnded(proposal)
      : ALREADY_CORRECTED;
  }

  #isAnother(executor?: string): boolean {
    return executor !== undefined && executor !== this.#api.clientId;
  }

  get #secondsLeft(): number {
    return this.#waitUntil - this.#api.now();
  }

  /** Adds the API's published contact to the error for an outage, unless it has one. */
  async #withContactInOutages(attempts: () => Promise<Standing>): Promise<Standing> {
    try {
      return await attempts();
    } catch (error) {
      const { contact } = this.#api;
      if (!isOutage(error) || !contact || "contact" in error.problem) throw error;
      throw new AgentError(`${error.message} If it cannot wait, contact ${contact}.`, error);
    }
  }
}

function about(proposal: Proposal, standing: Standing): Standing {
  return { ...standing, proposalId: proposal.id, fingerprint: proposal.fingerprint };
}

/** Returns whether a request was refused for one of these reasons. */
function isRefusedFor(reasons: string[], { problem, reason = "" }: Standing): boolean {
  return problem !== undefined && reasons.includes(reason);
}

/** Returns how the proposal ended, or undefined if it can still be approved and executed. */
function standingIfEnded(proposal: Proposal): Standing | undefined {
  const { execution, status, comment, refusal } = proposal;
  if (execution) return { ...running.standingOf(execution), isRepeat: true, comment };
  if (["executing", "unconfirmed", "executed", "compensated"].includes(status)) {
    return running.unconfirmed(`The proposal is ${status}, but has no execution.`);
  }
  if (proposal.changes_requested) return asking.changesRequested(comment);
  if (refusal) return { status: "refused", detail: refusal, reason: "policy" };
  if (!isOpen(proposal)) {
    return { status: "refused", detail: `The proposal is ${status}.`, reason: status, comment };
  }
  if (proposal.authorization_details.length === 0) {
    const detail = "The API is in shadow mode. Nobody was asked, and nothing was done.";
    return { status: "refused", detail, reason: "shadow-mode" };
  }
  return undefined;
}

/** Returns the refusal of step 1. A 401 is no verdict on the action, so it throws. */
function refusedProposal(answer: Answer): Standing {
  if (answer.status === 401) throw answer.error();
  return asking.refusedByApi(answer);
}
