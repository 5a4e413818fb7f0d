import { pathToFileURL } from "node:url";
import type { Runtime } from "../../config/runtime.js";
import { missingCapability } from "../../protocol/capabilities.js";
import { Json } from "../../protocol/json/json.js";
import { type Outcome, response } from "../../protocol/messages.js";
import { isTaskNotification, relatedTaskOf } from "../../protocol/tasks.js";
import { withTimeout } from "../../util/async.js";
import { Fault } from "../../util/fault.js";
import { logFailure } from "../../util/log.js";
import { LATE_MESSAGES_MS, type PendingRequest, type RequestChannel } from "./pending-request.js";
import type { Client, ClientNotification } from "./request.js";

const MAX_OPEN = 1024;
const ROOTS_MS = 2000;
/** How long a message that names an unknown task waits for the answer that makes the task, and how many may wait. */
const EARLY = { ms: 2000, most: 64 };
const ADVICE = 'give this server "scope": "session" in its .mcp.json, and each agent a named session (?session=NAME)';

/** The upstream, as its server's requests see it. */
export interface ServerRequestHost {
  /** The client capabilities that are declared to the server. */
  readonly clientCapabilities: Json;
  /** The server's root if its client has none. */
  readonly root: string | undefined;
  /** The only client that a message can be meant for while no call is in flight, if there is one. */
  soleClient(): Client | undefined;
}

interface Cause {
  client?: Client | undefined;
  call?: PendingRequest;
  /** The client has more calls in flight than this one. */
  several?: boolean;
}

/** Relays a server's own requests and log messages, and only to a client that no other can be mistaken for. */
export class ServerRequests {
  #rootsAnswered: Promise<void> | undefined;
  #rootsGuessed = false;
  #earlyMessages = 0;
  readonly #open = new Map<string, AbortController>();
  /** By elicitation id: the client that was sent to a URL, which is told when that elicitation completes. */
  readonly #elicited = new Map<string, Client>();
  /** By sender, oldest first: the clients whose notifications the server may still be acting on. */
  readonly #notifiers = new Map<object, { isFrom: ClientNotification["isFrom"]; at: number }>();

  constructor(
    private readonly host: ServerRequestHost,
    private readonly channel: RequestChannel,
    private readonly runtime: Runtime,
  ) {}

  /** Resolves once the server's latest `roots/list` is answered. */
  get rootsAnswered(): Promise<void> | undefined {
    return this.#rootsAnswered;
  }

  /** No client gave the answer to that request. */
  get rootsGuessed(): boolean {
    return this.#rootsGuessed;
  }

  request(id: Json, method: string, params: Json, viaRequest: number | undefined): void {
    const reply = (outcome: Outcome) => void this.channel.transport.send({ text: response(id, outcome) });
    if (method === "ping") return reply(Json.EMPTY);
    if (this.#open.size >= MAX_OPEN) return reply(new Fault("limit_reached", `${MAX_OPEN} requests are already open`));
    const withdrawn = new AbortController();
    this.#open.set(id.text, withdrawn);
    const found = this.#claimed(method, params) ?? this.#causeOfUnclaimed(method, params, viaRequest);
    const relay = async (cause: Cause) => {
      if (withdrawn.signal.aborted) throw new Fault("cancelled", "the request was withdrawn");
      const ask = () => this.#ask(cause, method, params, withdrawn.signal);
      return method === "roots/list" ? this.#listRoots(cause, ask) : ask();
    };
    const answered = (found instanceof Promise ? found.then(relay) : relay(found))
      .catch((error: unknown) => Fault.from(error))
      .then((outcome) => {
        if (!withdrawn.signal.aborted) reply(outcome);
        this.#open.delete(id.text);
        withdrawn.abort();
      });
    if (method === "roots/list") this.#rootsAnswered = answered;
  }

  /** Returns false if no client can be given the notification. */
  notification(method: string, params: Json, viaRequest: number | undefined): boolean {
    const elicitation = params.get("elicitationId")?.text ?? "";
    const claimed = this.#claimed(method, params);
    // No client knows the server's id of a task.
    if (!claimed && isTaskNotification(method)) return true;
    const client = this.#elicited.get(elicitation);
    const found = client ? { client } : (claimed ?? this.#causeOfUnclaimed(method, params, viaRequest));
    this.#elicited.delete(elicitation);
    const tell = (cause: Cause) => cause.client?.notify(method, params);
    if (found instanceof Promise) found.then(tell).catch(logFailure(this.runtime.log, "a notification was lost"));
    else tell(found);
    return found instanceof Promise || found.client !== undefined;
  }

  /** The request that says that this message is its own. */
  claimantOf(method: string, params: Json): PendingRequest | undefined {
    return this.channel.pending.all().find(({ request }) => request.claims?.(method, params));
  }

  rememberElicitation(elicitation: Json, client: Client): void {
    const id = elicitation.get("elicitationId");
    if (id) this.#elicited.set(id.text, client);
    if (this.#elicited.size > MAX_OPEN) this.#elicited.delete(this.#elicited.keys().next().value!);
  }

  /** Nothing tells when a server has dealt with a notification, so for a while its sender may have caused any message. */
  notifiedBy({ sender, isFrom }: ClientNotification): void {
    this.#notifiers.delete(sender);
    this.#notifiers.set(sender, { isFrom, at: this.runtime.clock.now() });
    this.#forgetOldNotifiers();
  }

  withdraw(id: Json): void {
    this.#open.get(id.text)?.abort();
  }

  close(): void {
    for (const withdrawn of this.#open.values()) withdrawn.abort();
  }

  async #ask({ client, call, several }: Cause, method: string, params: Json, signal: AbortSignal): Promise<Json> {
    if (!client) throw new Fault("upstream_failed", `the gateway cannot tell which client ${method} is for; ${ADVICE}`);
    const missing = missingCapability(client.capabilities, method, params);
    if (missing) throw new Fault("unknown_method", missing.message);
    this.rememberElicitation(params, client);
    if (!call) return client.ask(method, params, signal);
    return call.ask(client, method, params, signal, several && !call.request.caller?.modern);
  }

  async #listRoots({ call }: Cause, ask: () => Promise<Json>): Promise<Json> {
    const { clientCapabilities, root } = this.host;
    const { clock, log } = this.runtime;
    if (!clientCapabilities.get("roots"))
      throw new Fault("unknown_method", `a shared server is offered no roots; ${ADVICE}`);
    const own = await (call ? ask() : withTimeout(ask(), ROOTS_MS, clock)).catch(
      logFailure(log, "no client gave roots"),
    );
    this.#rootsGuessed = !own;
    if (own) return own;
    if (root === undefined) throw new Fault("upstream_failed", "the client gave no roots");
    return Json.of({ roots: [{ uri: pathToFileURL(root).href }] });
  }

  #forgetOldNotifiers(): void {
    const since = this.runtime.clock.now() - LATE_MESSAGES_MS;
    for (const [sender, { at }] of this.#notifiers) {
      if (at > since) return;
      this.#notifiers.delete(sender);
    }
  }

  #hasOtherNotifier(identity: object | string): boolean {
    if (!this.#notifiers.size) return false;
    this.#forgetOldNotifiers();
    return [...this.#notifiers.values()].some(({ isFrom }) => !isFrom(identity));
  }

  #claimed(method: string, params: Json): Cause | undefined {
    const call = this.claimantOf(method, params);
    return call && { client: call.request.caller, call };
  }

  /** A message of a task that nobody follows is from one that has ended, or has overtaken the answer that makes its task. */
  #causeOfUnclaimed(method: string, params: Json, viaRequest: number | undefined): Cause | Promise<Cause> {
    const cause = this.#causeOf(viaRequest);
    if (relatedTaskOf(params) === undefined) return cause;
    const { call, client } = cause;
    if (call?.request.taskMade && (call.id === viaRequest || this.#isSole(client))) return cause;
    const made = this.channel.pending.all().flatMap(({ request }) => request.taskMade ?? []);
    return made.length && this.#earlyMessages < EARLY.most ? this.#claimedAfter(made, method, params) : {};
  }

  #isSole(client: Client | undefined): boolean {
    const sole = this.host.soleClient();
    return sole !== undefined && (sole.identity ?? sole) === client?.identity;
  }

  /** Waits until one of the tasks that are being made claims the message, or none has. */
  async #claimedAfter(made: Promise<void>[], method: string, params: Json): Promise<Cause> {
    const claims = made.map(async (each) => {
      await each;
      return this.#claimed(method, params) ?? Promise.reject(new Error("the message is of another task"));
    });
    this.#earlyMessages++;
    const cause = await withTimeout(Promise.any(claims), EARLY.ms, this.runtime.clock).catch(() => undefined);
    this.#earlyMessages--;
    return cause ?? {};
  }

  #causeOf(viaRequest: number | undefined): Cause {
    const { pending } = this.channel;
    const carried = viaRequest === undefined ? undefined : pending.get(viaRequest);
    const calls = (carried ? [carried] : pending.all()).filter(({ request }) => request.caller);
    const open = calls.filter(({ isOpen }) => isOpen);
    // A request that would have claimed its own message is the less likely cause.
    const call = open.findLast(({ request }) => !request.claims) ?? open.at(-1) ?? calls[0];
    const client = call?.request.caller;
    if (!client) {
      const sole = this.host.soleClient();
      return sole && !this.#hasOtherNotifier(sole.identity ?? sole) ? { client: sole } : {};
    }
    if (!carried && this.#hasOtherNotifier(client.identity)) return {};
    const isOneClient = calls.every(({ request }) => request.caller?.identity === client.identity);
    return isOneClient ? { client, call, several: calls.length > 1 } : {};
  }
}
