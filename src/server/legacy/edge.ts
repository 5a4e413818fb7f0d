import type { IncomingHttpHeaders } from "node:http";
import type { Runtime } from "../../config/runtime.js";
import type { Uploads } from "../../http/uploads.js";
import { CALL_METHODS } from "../../mounts/calls/router.js";
import type { Mounts } from "../../mounts/mounts.js";
import type { Bearer } from "../../mounts/policy/token.js";
import { listChangedMethod, LISTS } from "../../protocol/capabilities.js";
import { toText } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { readLevel } from "../../protocol/log-levels.js";
import { isBlank, type Message, required } from "../../protocol/messages.js";
import { GATEWAY, LEGACY, MODERN, NEWEST_LEGACY } from "../../protocol/versions.js";
import { Fault } from "../../util/fault.js";
import { logFailure } from "../../util/log.js";
import type { Address } from "../address.js";
import { initializeResult, serveShared } from "../methods.js";
import { BatchReply, type Reply } from "../reply.js";
import { LegacyClient } from "./client.js";
import { LegacyRequest } from "./request.js";

/** How much of a client's capabilities, and of its `clientInfo`, is stored. */
const MAX_STORED = 65_536;
const MAX_KEPT_CANCELLATION = 4096;

/** The endpoint as clients of 2024-11-05 to 2025-11-25 see it. */
export class LegacyEdge {
  constructor(
    private readonly mounts: Mounts,
    private readonly uploads: Uploads,
    private readonly runtime: Runtime,
  ) {}

  async initialize(id: Json, params: Json, address: Address, reply: Reply): Promise<void> {
    const { filter, bearer } = address;
    const { sessions } = this.mounts;
    const asked = required(params, "protocolVersion");
    const capabilities = isBlank(params.get("capabilities")) ? Json.EMPTY : params.get("capabilities")!;
    const info = params.get("clientInfo");
    if (!capabilities.isObject) throw new Fault("invalid_params", '"capabilities" must be an object');
    if (capabilities.text.length > MAX_STORED)
      throw new Fault("too_large", `"capabilities" is larger than ${MAX_STORED} bytes`);
    const record = {
      version: LEGACY.find((version) => version === asked) ?? NEWEST_LEGACY,
      narrowing: filter.query || undefined,
      admin: bearer.isAdmin || undefined,
      capabilities: toText(capabilities.text),
      info: info && info.text.length < MAX_STORED ? toText(info.text) : undefined,
    };
    const session = this.mounts.sessionFor(address);
    session.declare(capabilities, filter.server);
    if (!capabilities.get("roots")) session.locate();
    const clientId = sessions.addClient(session, record);
    session.clients.connect(clientId, new LegacyClient(session, record, this.runtime));
    if (session.state !== "locating") session.activate();
    reply.headers = { "mcp-session-id": clientId };
    const client = { filter: filter.forClient(capabilities), info, capabilities, modern: false };
    const result = await initializeResult(this.mounts, session, client).catch((error: unknown) => {
      // A client that is refused sends no DELETE.
      reply.headers = undefined;
      sessions.removeClient(session, clientId);
      return Fault.from(error);
    });
    bearer.token?.check();
    // With an error status, a client would try another transport or a login, and not show the reason.
    if (result instanceof Fault) return reply.answer(id, result);
    const serverInfo = result.get("serverInfo") ?? GATEWAY;
    reply.answer(id, result.with({ protocolVersion: Json.of(record.version), serverInfo }));
  }

  post(messages: Message[], isBatch: boolean, headers: IncomingHttpHeaders, bearer: Bearer, reply: Reply): void {
    const client = this.#clientOf(headers, bearer);
    const { version } = client.record;
    if (isBatch && version > "2025-03-26")
      throw new Fault("invalid_request", `protocol version ${version} has no batches; send each message alone`);
    const requests = messages.filter(({ id, method }) => id && method !== undefined).length;
    const batch = isBatch ? new BatchReply(reply, requests) : undefined;
    for (const { id, method, params, outcome } of messages) {
      if (id && outcome) client.answered(id, outcome);
      else if (id && method !== undefined)
        this.#request(
          method,
          params,
          new LegacyRequest(client, id, params, headers, batch?.sink() ?? reply, bearer.name),
        );
      else if (method !== undefined && this.mounts.passes(method, client.filter)) this.#pass(client, method, params);
      else if (method === "notifications/cancelled") this.#cancel(client, params, String(headers["mcp-session-id"]));
      else if (method === "notifications/roots/list_changed") client.session.mountSet.rootsChanged();
    }
    if (!requests) reply.accept();
  }

  listen(headers: IncomingHttpHeaders, bearer: Bearer, reply: Reply): void {
    const client = this.#clientOf(headers, bearer);
    client.openStream(reply);
    const activate = () => client.session.state === "ended" || client.session.activate();
    void (client.locate("list")?.then(activate) ?? activate());
  }

  end(headers: IncomingHttpHeaders, bearer: Bearer): void {
    this.mounts.sessions.removeClient(this.#clientOf(headers, bearer).session, String(headers["mcp-session-id"]));
  }

  #clientOf(
    { "mcp-session-id": id, "mcp-protocol-version": version }: IncomingHttpHeaders,
    { token }: Bearer,
  ): LegacyClient {
    if (typeof id !== "string")
      throw new Fault("invalid_request", "the Mcp-Session-Id header is missing; send initialize first");
    if (typeof version === "string" && !LEGACY.includes(version)) {
      const advice = `use one of ${[MODERN, ...LEGACY].join(", ")}`;
      throw new Fault("invalid_request", `protocol version ${JSON.stringify(version)} is not supported; ${advice}`);
    }
    const session = this.mounts.sessions.ofClient(id, token);
    const known = session?.clients.connected(id);
    if (known instanceof LegacyClient) return known;
    const record = session?.clients.records.get(id);
    if (!session || !record)
      throw new Fault("unknown_session", "this Mcp-Session-Id is unknown or has expired; send initialize again");
    // The client is back after a restart of the daemon, and anything may have changed.
    const client = new LegacyClient(session, record, this.runtime);
    session.clients.connect(id, client);
    for (const list of LISTS) client.notify(listChangedMethod(list), Json.EMPTY);
    for (const uri of record.subscriptions ?? []) {
      session.activate();
      session.subscriptions
        .subscribe(client, uri, true)
        .catch(logFailure(this.runtime.log, "a subscription was not restored"));
    }
    return client;
  }

  #cancel({ requests }: LegacyClient, params: Json, clientId: string): void {
    const id = params.get("requestId");
    const isMeant = (own: Json) => own.text === id?.text || (id?.string !== undefined && own.string === id.string);
    const cancel = () => {
      const meant = requests.all().filter((request) => isMeant(request.id));
      for (const request of meant) request.cancel(params.get("reason")?.string ?? "the client cancelled");
      return meant.length > 0;
    };
    // The request may be a large one that is still being read.
    if (!cancel() && params.size < MAX_KEPT_CANCELLATION) this.uploads.afterEach(clientId, cancel);
  }

  #pass(client: LegacyClient, method: string, params: Json): void {
    const { session } = client;
    const pass = () => {
      if (session.state === "ended" || this.mounts.isClosing) return;
      session.activate();
      const caller = { modern: false, capabilities: client.capabilities };
      const isFrom = (identity: object | string) => identity === client;
      this.mounts.notify(session.mountSet, { method, params, caller, sender: client, isFrom }, client.filter);
    };
    client.seen();
    void (client.locate("call")?.then(pass) ?? pass());
  }

  #request(method: string, params: Json, request: LegacyRequest): void {
    const { identity: client, sink } = request;
    client.seen();
    if (method === "ping") return request.settle(Json.EMPTY);
    client.sendServerRequests(sink);
    const isCall = CALL_METHODS.has(method) || this.mounts.passes(method, client.filter);
    const locating = client.locate(isCall ? "call" : "list", sink);
    if (locating) void locating.then(() => request.abandoned || this.#serve(method, params, request));
    else this.#serve(method, params, request);
  }

  #serve(method: string, params: Json, request: LegacyRequest): void {
    const { identity: client } = request;
    const fail = (error: unknown) => request.settle(Fault.from(error));
    try {
      client.session.activate();
      if (!STATEFUL_METHODS.has(method)) return serveShared(this.mounts, client.session, method, params, request);
      configure(client, method, params).then(() => request.settle(Json.EMPTY), fail);
    } catch (error) {
      fail(error);
    }
  }
}

const STATEFUL_METHODS = new Set(["resources/subscribe", "resources/unsubscribe", "logging/setLevel"]);

/** Serves one of `STATEFUL_METHODS`, and stores the result so that it outlasts a restart. */
async function configure(client: LegacyClient, method: string, params: Json): Promise<void> {
  const { session, record } = client;
  if (method === "resources/subscribe") await session.subscriptions.subscribe(client, required(params, "uri"));
  else if (method === "resources/unsubscribe") session.subscriptions.unsubscribe(client, required(params, "uri"));
  else session.mountSet.setLogLevel((record.level = readLevel(params.get("level"))), client.filter.server);
  record.subscriptions = session.subscriptions.urisOf(client);
  await session.saveInTurn();
}
