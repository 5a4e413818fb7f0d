import { pathToFileURL } from "node:url";
import { refusal } from "../../protocol/capabilities.js";
import { Fault } from "../../util/fault.js";
import { Json } from "../../protocol/json/json.js";
import { type Outcome, response } from "../../protocol/messages.js";
import type { Connection } from "./connection.js";
import type { Exchange } from "./pending-request.js";
import type { Peer } from "./request.js";
import { withTimeout } from "../../util/async.js";

const MAX_OPEN = 1024;
const ROOTS_MS = 2000;
const WAY_OUT = 'give this server "scope": "session" in its .mcp.json, and each agent a named session (?session=NAME)';

/** What a server says unasked, and to whom it may go: only to a client that is certainly its cause. */
export class Questions {
  /** The answer to the server's latest request for roots, on its way. */
  rootsAnswered: Promise<void> | undefined;
  /** That answer was not the client's own. */
  rootsGuessed = false;
  private readonly open = new Map<string, AbortController>();
  /** Who was sent to a URL, by elicitation id, to be told when that is done. */
  private readonly elicited = new Map<string, Peer>();

  constructor(private readonly connection: Connection) {}

  request(id: Json, method: string, params: Json, carrier: number | undefined): void {
    const { transport } = this.connection;
    const reply = (outcome: Outcome) => void transport.send({ text: response(id, outcome) });
    if (method === "ping") return reply(Json.EMPTY);
    if (this.open.size >= MAX_OPEN) return reply(new Fault("limit_reached", `${MAX_OPEN} requests are already open`));
    const withdrawn = new AbortController();
    this.open.set(id.text, withdrawn);
    const answered = this.put(method, params, carrier, withdrawn.signal)
      .catch((error: unknown) => Fault.from(error))
      .then((outcome) => {
        if (!withdrawn.signal.aborted) reply(outcome);
        this.open.delete(id.text);
        withdrawn.abort();
      });
    if (method === "roots/list") this.rootsAnswered = answered;
  }

  /** False if the notice is nobody's. */
  notice(method: string, params: Json, carrier: number | undefined): boolean {
    const elicitation = params.get("elicitationId")?.text ?? "";
    const peer = this.elicited.get(elicitation) ?? this.causeOf(carrier).peer;
    this.elicited.delete(elicitation);
    peer?.notify(method, params);
    return peer !== undefined;
  }

  expect(elicitation: Json, peer: Peer): void {
    const id = elicitation.get("elicitationId");
    if (id) this.elicited.set(id.text, peer);
    if (this.elicited.size > MAX_OPEN) this.elicited.delete(this.elicited.keys().next().value!);
  }

  withdraw(id: Json): void {
    this.open.get(id.text)?.abort();
  }

  close(): void {
    for (const withdrawn of this.open.values()) withdrawn.abort();
  }

  private async put(method: string, params: Json, carrier: number | undefined, signal: AbortSignal): Promise<Json> {
    const { offer, workspace } = this.connection.host;
    const { peer, exchange, several } = this.causeOf(carrier);
    const caller = exchange?.job.caller;
    const ask = async () => {
      if (!peer)
        throw new Fault("upstream_failed", `the gateway cannot tell which client ${method} is for; ${WAY_OUT}`);
      const refused = refusal(peer.capabilities, method, params);
      if (refused) throw new Fault("unknown_method", refused.message);
      this.expect(params, peer);
      return exchange && caller
        ? exchange.ask(caller, method, params, signal, several && !caller.modern)
        : peer.ask(method, params, signal);
    };
    if (method !== "roots/list") return ask();
    if (!offer.get("roots")) throw new Fault("unknown_method", `a shared server is offered no roots; ${WAY_OUT}`);
    const own = await (caller ? ask() : withTimeout(ask(), ROOTS_MS)).catch(() => undefined);
    this.rootsGuessed = !own;
    if (own) return own;
    if (workspace === undefined) throw new Fault("upstream_failed", "the client gave no roots");
    return Json.of({ roots: [{ uri: pathToFileURL(workspace).href }] });
  }

  private causeOf(carrier: number | undefined): { peer?: Peer | undefined; exchange?: Exchange; several?: boolean } {
    const { exchanges, host } = this.connection;
    const carried = carrier === undefined ? undefined : exchanges.get(carrier);
    if (carried?.job.caller) return { peer: carried.job.caller, exchange: carried };
    let found: Exchange | undefined;
    let several = false;
    for (const exchange of carried ? [] : exchanges.all()) {
      const { caller } = exchange.job;
      if (!caller) continue;
      if (found && found.job.caller?.identity !== caller.identity) return {};
      several ||= found !== undefined;
      if (!found || !exchange.over) found = exchange;
    }
    return found ? { peer: found.job.caller, exchange: found, several } : { peer: host.owner() };
  }
}
