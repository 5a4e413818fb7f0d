import type { IncomingHttpHeaders } from "node:http";
import type { Runtime } from "../../config/runtime.js";
import type { Mounts } from "../../mounts/mounts.js";
import type { Session } from "../../mounts/sessions/session.js";
import { Json } from "../../protocol/json/json.js";
import { readLevel } from "../../protocol/log-levels.js";
import { META } from "../../protocol/meta-keys.js";
import { requestHeaderMismatch } from "../../protocol/param-headers.js";
import { LEGACY, MODERN } from "../../protocol/versions.js";
import { Fault } from "../../util/fault.js";
import type { Address } from "../address.js";
import { initializeResult, serveShared } from "../methods.js";
import type { Reply } from "../reply.js";
import { listen } from "./listen.js";
import { Parking, unescapeState } from "./parking.js";
import { ModernRequest, type Round } from "./request.js";

const SUPPORTED = [MODERN, ...LEGACY];

/** Checks what every modern request must carry. */
function readEnvelope(
  method: string,
  params: Json,
  headers: IncomingHttpHeaders,
): Omit<Round, "id" | "reply" | "tokenName"> {
  const meta = params.get("_meta");
  const requested = meta?.get(META.version)?.string;
  const capabilities = meta?.get(META.capabilities);
  const info = meta?.get(META.client);
  const level = meta?.get(META.level);
  if (requested === undefined) throw new Fault("invalid_params", `params._meta needs the string "${META.version}"`);
  if (headers["mcp-protocol-version"] !== requested) {
    throw new Fault(
      "header_mismatch",
      `the mcp-protocol-version header must repeat the body's version, ${JSON.stringify(requested.slice(0, 50))}`,
    );
  }
  if (requested !== MODERN) {
    const message = `protocol version ${JSON.stringify(requested.slice(0, 50))} is not supported without initialize; use ${MODERN}`;
    throw new Fault("unsupported_version", message, { data: { supported: SUPPORTED, requested } });
  }
  if (!capabilities?.isObject)
    throw new Fault("invalid_params", `params._meta needs the object "${META.capabilities}"`);
  if (info && !info.isObject) throw new Fault("invalid_params", `"${META.client}" must be an object`);
  const mismatch = requestHeaderMismatch(headers, method, params);
  if (mismatch) throw mismatch;
  return { capabilities, info, level: level && readLevel(level), progressToken: meta?.get("progressToken"), headers };
}

const withLimitedRoots = (answers: Json, session: Session) =>
  answers.map((answer) =>
    answer.entries.some(([key]) => key.toUpperCase() === "ROOTS") ? session.roots.limit(answer) : answer,
  );

/** A session ends its calls with its token. This does so for a request that waits for a catalog, and is no call yet. */
function endWithToken(request: ModernRequest, reply: Reply): void {
  const { session, filter } = request;
  if (!session.token) return;
  const close = (reason: string) => {
    if (!reply.open) return;
    request.settle(new Fault("cancelled", reason));
    request.abandon(reason);
  };
  reply.response.once("close", session.clients.listen({ filter, notify() {}, close }));
}

/** The endpoint as clients of 2026-07-28 see it. */
export class ModernEdge {
  readonly #parking: Parking<ModernRequest>;

  constructor(
    private readonly mounts: Mounts,
    runtime: Runtime,
  ) {
    this.#parking = new Parking(runtime);
  }

  /** Takes a notification. One that the gateway does not know goes to its client's one server, and any other is dropped. */
  notified(method: string, params: Json, address: Address): void {
    const { mounts } = this;
    const { filter, bearer } = address;
    if (!mounts.passes(method, filter)) return;
    mounts.checkRunning();
    const meta = params.get("_meta");
    const declared = meta?.get(META.capabilities);
    // A notification need not repeat its client's name and capabilities. It must not reach another program's process.
    const named = meta?.get(META.client)?.get("name")?.string;
    const isPlaced = named !== undefined || declared !== undefined || address.name !== undefined;
    const likely = isPlaced ? [] : mounts.sessions.allShared(address.workspace, bearer.token);
    const [sender, rival] = likely.filter(({ wanted }) => wanted.offerTo(filter.server!));
    if (rival) throw new Fault("invalid_request", "several programs use this server here; name one with ?session=");
    const session = mounts.sessionFor(address, named ?? sender?.program ?? "");
    const capabilities = declared?.isObject ? declared : (session.clientCapabilities ?? Json.EMPTY);
    session.declare(capabilities, filter.server);
    session.activate();
    // A notification names no program, so it is known whose it is only in a named session that has had one.
    const isFrom = (identity: object | string) =>
      typeof identity === "string" &&
      identity.startsWith(`${session.id}\0`) &&
      session.clients.modernPrograms.size <= 1;
    mounts.notify(
      session.mountSet,
      { method, params, caller: { modern: true, capabilities }, sender: session, isFrom },
      filter,
    );
  }

  post(id: Json, method: string, given: Json, headers: IncomingHttpHeaders, address: Address, reply: Reply): void {
    const { mounts } = this;
    const { bearer } = address;
    reply.endWithConnection();
    // A shutdown takes no new work, but lets a parked call finish.
    if (!this.#parking.has(given)) mounts.checkRunning();
    const envelope = readEnvelope(method, given, headers);
    const filter = address.filter.forClient(envelope.capabilities);
    const program = envelope.info?.get("name")?.string ?? "";
    const session = mounts.sessionFor(address, program);
    session.declare(envelope.capabilities, filter.server);
    session.activate();
    const params = bearer.isAdmin
      ? given
      : given.edit("inputResponses", (answers) => withLimitedRoots(answers, session));
    const round = { id, reply, tokenName: bearer.name, ...envelope };
    const request = new ModernRequest(session, method, params, filter, round, this.#parking);
    const parked = this.#parking.take(request);
    if (parked instanceof Fault) request.settle(parked);
    else if (parked) parked.resume(request);
    else if (method === "subscriptions/listen") listen(mounts.extensions, request, reply);
    else if (method === "server/discover") {
      endWithToken(request, reply);
      const result = initializeResult(mounts, session, request);
      void result.then(
        (common) => request.settle(common.with({ supportedVersions: Json.of(SUPPORTED) })),
        (error: unknown) => request.settle(Fault.from(error)),
      );
    } else {
      request.cancelOnHangUp();
      endWithToken(request, reply);
      serveShared(mounts, session, method, unescapeState(params), request);
    }
  }
}
