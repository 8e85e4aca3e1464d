/** The requests that an agent makes to an API and to its authorization server, one method each. */

import { randomUUID } from "node:crypto";
import type { Answer } from "./answer.js";
import {
  type ActionDeclaration,
  Approval,
  Metadata,
  type Proposal,
  REVISES,
  Token,
  type ToolDeclaration,
} from "./documents.js";
import { digest, faultIn, isObject, type JsonObject, members } from "./json.js";
import { AgentError, isOutage, type Offer } from "./outcome.js";
import * as pings from "./pings.js";
import { pause } from "./time.js";
import type { ApiRequest, Wire } from "./wire.js";

const CIBA_GRANT = "urn:openid:params:grant-type:ciba";
const RENEW_EARLY = 30; // seconds before the client token expires

/** What the calls of one agent share. */
export interface Connection {
  readonly wire: Wire;
  readonly resource: string;
  metadata?: Metadata;
  clientToken?: { value: string; expiresAt: number; scopes: string[] };
}

export interface ProposeOptions {
  /** With no key, the request joins this caller's proposal with the same arguments, if any. */
  key: string | null;
  /** If true, a new key does not get round a recent denial. */
  joinsDenied?: boolean;
  /** If true, a gateway executes at once what needs no approval. If not, it answers 204. */
  passes: boolean;
}

/** Makes the requests of one call, for one person's session, until its signal is aborted. */
export class ApiClient {
  readonly #shared: Connection;
  readonly #wire: Wire;
  readonly #session: Record<string, string>;
  readonly #signal?: AbortSignal;

  constructor(shared: Connection, session: Record<string, string>, signal?: AbortSignal) {
    this.#shared = shared;
    this.#wire = shared.wire;
    this.#session = session;
    this.#signal = signal;
  }

  get clientId(): string {
    return this.#wire.credentials.clientId;
  }

  /** Whom the API says to contact in an outage, once its metadata has been read. */
  get contact(): string | undefined {
    return this.#shared.metadata?.sayso_contact;
  }

  now(): number {
    return this.#wire.clock();
  }

  pause(seconds: number): Promise<void> {
    return pause(seconds, this.#signal);
  }

  /** Lists the tools, and then the actions, that this client has the scopes for. */
  async offers(): Promise<Offer[]> {
    const { sayso_tools, sayso_actions } = await this.#readMetadata();
    const { scopes } = await this.#clientToken();
    return [...sayso_tools, ...sayso_actions]
      .filter(([, { scope }]) => scope === undefined || scopes.includes(scope))
      .map(([name, declared]) => ({
        name,
        description: declared.description,
        schema: structuredClone(declared.schema),
        risk: declared.risk,
        needsApproval: "proposals_uri" in declared,
        isRelayed: declared.relayed,
        mayPass: declared.may_pass,
      }));
  }

  action(name: string): Promise<ActionDeclaration> {
    return this.#declaration(name, (metadata) => metadata.sayso_actions);
  }

  /** Returns whether this is a gateway's tool, whose long calls are collected by their id. */
  async isCollected(name: string): Promise<boolean> {
    const metadata = this.#shared.metadata ?? (await this.#readMetadata());
    return metadata.sayso_tools.get(name)?.calls_uri !== undefined;
  }

  /** Proposes an action, or gets the proposal that already has this key. */
  async propose(action: string, args: JsonObject, options: ProposeOptions): Promise<Answer> {
    const { key, joinsDenied, passes } = options;
    const { proposals_uri: url, relayed, may_pass } = await this.action(action);
    checkArguments(args, relayed);
    const preferences = [passes ? "pass" : "pass=check", "respond-async"];
    // With a random key, a retry finds its first attempt even after another call has run.
    const sent = key ?? (may_pass && !args[REVISES] ? randomUUID() : null);
    if (joinsDenied) preferences.push("join=denied");
    else if (key === null) preferences.push(sent === null ? "join" : "join; retry");
    const headers = { ...(sent !== null && keyHeader(sent)), Prefer: preferences.join(", ") };
    const answer = await this.#withClientToken({ method: "POST", url, headers, json: args });
    // If the action is gone, nobody can say what this key did.
    if (answer.code === "not-found") await this.#readMetadata().then(() => this.action(action));
    return answer;
  }

  async read(action: string, proposalId: string): Promise<Answer> {
    const url = `${(await this.action(action)).proposals_uri}/${pathSegment(proposalId)}`;
    return this.#withClientToken({ method: "GET", url });
  }

  async withdraw(action: string, proposalId: string): Promise<Answer> {
    const url = `${(await this.action(action)).proposals_uri}/${pathSegment(proposalId)}`;
    return this.#withClientToken({ method: "DELETE", url });
  }

  /** Asks the server for a person's approval of the current revision (CIBA §7.1). */
  ask(action: string, proposal: Proposal, approver: string, message: string): Promise<Answer> {
    const { credentials } = this.#wire;
    const ping = { action, proposalId: proposal.id };
    const form = {
      scope: "openid",
      login_hint: approver,
      authorization_details: JSON.stringify(proposal.authorization_details),
      binding_message: message,
      client_notification_token: pings.tokenFor(credentials, this.#shared.resource, ping),
    };
    return this.#wire.post("/bc-authorize", form, this.#signal);
  }

  /** Returns a revision's approval, or undefined if nobody has asked for one. */
  async approval(fingerprint: string): Promise<Approval | undefined> {
    const answer = await this.#wire.post("/oauth/approval", { fingerprint }, this.#signal);
    return answer.code === "not_found" ? undefined : answer.read(Approval);
  }

  /** Polls once for an approval's token. The server may hold the poll for `wait` seconds. */
  redeem(authReqId: string, wait: number): Promise<Answer> {
    const headers = { ...(wait > 0 && { Prefer: `wait=${wait}` }) };
    return this.#wire.token(CIBA_GRANT, { auth_req_id: authReqId }, headers, this.#signal);
  }

  /** Executes the proposal by its id, with the token that its approval yielded. */
  execute(proposal: Proposal, token: string): Promise<Answer> {
    const url = this.#withinApi(proposal.execute_uri);
    const headers = {
      "If-Match": `"rev-${proposal.revision}"`,
      "Idempotency-Key": `"${proposal.idempotency_key}"`,
      Prefer: "respond-async",
    };
    const json = { proposal: proposal.id };
    return this.#wire.api(token, { method: "POST", url, headers, json }, this.#signal);
  }

  /** Calls a tool. A gateway answers 202, with an execution, if the call takes long. */
  async startCall(name: string, args: JsonObject, key: string = randomUUID()): Promise<Answer> {
    const { method, uri, relayed, needs_json } = await this.#tool(name);
    checkArguments(args, relayed);
    const rest = { ...args };
    const url = uri.replace(/\{(\w+)\}/g, (_, parameter: string) => {
      const value = rest[parameter];
      if (value === undefined) throw invalid(`${name} needs '${parameter}'.`);
      delete rest[parameter];
      return pathSegment(value);
    });
    // A write always has a key, so that a retry after a lost answer does not run it twice.
    const headers = { ...(method !== "GET" && keyHeader(key)), Prefer: "respond-async" };
    const hasBody = method !== "GET" && method !== "DELETE";
    const target = hasBody ? { url, json: rest } : { url: url + query(rest, needs_json) };
    const answer = await this.#withClientToken({ method, headers, ...target });
    if (!answer.ok) throw answer.error();
    return answer;
  }

  /** Reads a gateway's call, of an action or of a tool. Its id is its execution's. */
  async readCall(name: string, callId: string): Promise<Answer> {
    const calls = (await this.isCollected(name))
      ? (await this.#tool(name)).calls_uri
      : (await this.action(name)).executions_uri;
    return this.#withClientToken({ method: "GET", url: `${calls}/${pathSegment(callId)}` });
  }

  /** Sends a request to the API with the client token, and renews that once if it is refused. */
  async #withClientToken({ url, headers, ...rest }: ApiRequest): Promise<Answer> {
    const request = {
      ...rest,
      url: this.#withinApi(url),
      headers: { ...this.#session, ...headers },
    };
    const send = async () =>
      this.#wire.api((await this.#clientToken()).value, request, this.#signal);
    const answer = await send();
    if (answer.code !== "invalid-token") return answer;
    this.#shared.clientToken = undefined; // the issuer's keys may have changed
    return send();
  }

  /** Returns the token with which the client reads and proposes. It cannot execute. */
  async #clientToken(): Promise<NonNullable<Connection["clientToken"]>> {
    const { clientToken: old, resource } = this.#shared;
    if (old && this.now() < old.expiresAt - RENEW_EARLY) return old;
    try {
      const answer = await this.#wire.token("client_credentials", { resource }, {}, this.#signal);
      const { access_token: value, expires_in, scope } = answer.read(Token);
      const renewed = { value, expiresAt: this.now() + expires_in, scopes: scope.split(" ") };
      this.#shared.clientToken = renewed;
      return renewed;
    } catch (error) {
      if (isOutage(error) && old && this.now() < old.expiresAt) return old;
      throw error;
    }
  }

  #tool(name: string): Promise<ToolDeclaration> {
    return this.#declaration(name, (metadata) => metadata.sayso_tools);
  }

  /** Returns an entry of the API's metadata, and reads that again if it lacks the name. */
  async #declaration<T>(name: string, entries: (of: Metadata) => Map<string, T>): Promise<T> {
    const { metadata } = this.#shared;
    const offered = entries(
      metadata && entries(metadata).has(name) ? metadata : await this.#readMetadata(),
    );
    const declared = offered.get(name);
    if (declared) return declared;
    const known = [...offered.keys()].join(", ") || "none";
    throw new AgentError(`The API has no '${name}'. It offers: ${known}.`, { reason: "not-found" });
  }

  async #readMetadata(): Promise<Metadata> {
    const url = `${this.#shared.resource}/.well-known/oauth-protected-resource`;
    const answer = await this.#wire.get(url, this.#signal);
    if (answer.status === 404) {
      const advice = "Check that SAYSO_RESOURCE is the URL at which the API serves its guard.";
      throw new AgentError(`${url} answered 404. ${advice}`, { reason: "unexpected" });
    }
    const metadata = answer.read(Metadata);
    // RFC 9728 §3.3
    if (metadata.resource !== this.#shared.resource) {
      const detail = `${url} describes another API, ${JSON.stringify(metadata.resource.slice(0, 200))}.`;
      const advice = "Give the API's URL, as in SAYSO_RESOURCE, exactly as the API spells it.";
      throw new AgentError(`${detail} ${advice}`, { reason: "unexpected" });
    }
    this.#shared.metadata = metadata;
    return metadata;
  }

  /** Returns the URL if it is under the API's own, so that no token is sent elsewhere. */
  #withinApi(unverified: string): string {
    const url = URL.canParse(unverified) ? new URL(unverified).href : "";
    if (url.startsWith(`${this.#shared.resource}/`)) return url;
    throw new AgentError("The API named a URL outside itself.", { reason: "unexpected" });
  }
}

/** Refuses what the API could not read, and what `JSON.stringify` would silently change. */
export function checkArguments(args: unknown, isRelayed: boolean): asserts args is JsonObject {
  if (!isObject(args)) throw invalid("The arguments must be a JSON object.");
  const fault = faultIn(args, isRelayed);
  if (fault) throw invalid(`An argument ${fault}`);
}

/** Hashes the key, so that any text will do as one and none of it reaches the API's logs. */
function keyHeader(key: string): Record<string, string> {
  return { "Idempotency-Key": `"${digest(key)}"` };
}

/** Quotes a value for a path. A model chose it, so it must not lead to another path. */
function pathSegment(value: unknown): string {
  const text = typeof value === "object" || value === undefined ? "" : String(value);
  if (/^\.{0,2}$|[/\p{C}]/u.test(text)) throw invalid("That cannot be part of a path.");
  return encodeURIComponent(text);
}

/**
 * Writes arguments as a query. A list repeats its name, and null is left out. If the API says that
 * one of them needs JSON, they all go in one parameter.
 */
function query(args: JsonObject, needsJson: string[]): string {
  const isText = (value: unknown) => typeof (value ?? "") === "string";
  if (members(args).some(([name, value]) => needsJson.includes(name) && !isText(value))) {
    return `?${new URLSearchParams({ sayso_arguments: JSON.stringify(args) })}`;
  }
  const parameters = new URLSearchParams();
  for (const [name, value] of members(args)) {
    for (const each of [value].flat().filter((each) => each !== null)) {
      if (typeof each === "object") throw invalid(`'${name}' cannot be part of a query.`);
      parameters.append(name, String(each));
    }
  }
  return parameters.size > 0 ? `?${parameters}` : "";
}

function invalid(detail: string): AgentError {
  return new AgentError(detail, { reason: "invalid-request" });
}
