/** The agent's side of Sayso. See docs/agent.md. */

export {
  Agent,
  type AgentOptions,
  type CallOptions,
  type RequestOptions,
  type ResumeOptions,
  type RunOptions,
} from "./agent.js";
export { AgentError, type Offer, type Outcome } from "./outcome.js";
export { ConfigError } from "./settings.js";
