import { errorData, rpcCodeOf } from "../../protocol/errors.js";
import { Json } from "../../protocol/json/json.js";
import { type Era, GATEWAY, LEGACY, MODERN, NEWEST_LEGACY } from "../../protocol/versions.js";
import { orTimeout, withTimeout } from "../../util/async.js";
import { Fault } from "../../util/fault.js";
import { startTimeout, type Transport } from "../transport.js";
import { Connection, type Host } from "./connection.js";
import type { Services } from "./services.js";

/** How long a process may ignore the probe before `initialize` is sent as well. */
const SILENCE_MS = 2000;

/** What probing found out, which spares the next start the search. */
export interface DetectedEra {
  era: Era;
  transport: Transport["kind"];
}

const httpStatusOf = (fault: Fault) => Number(fault.details.httpStatus);

/** For a `catch` after which another way is tried. No other way helps where a login is missing. */
function unlessLogin(error: unknown): undefined {
  if (Fault.from(error).code === "needs_login") throw error;
  return undefined;
}

/** Finds out how a server is spoken to, and opens a connection. Aborting closes whatever is half open. */
export class Handshake {
  /** Set when the probe was answered too late to count; the next start should use it. */
  lateEra: Era | undefined;
  private current?: Connection;

  constructor(
    private readonly host: Host,
    private readonly services: Services,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener("abort", () => void this.current?.close(Fault.from(signal.reason)));
  }

  async connect(known?: DetectedEra): Promise<Connection> {
    const { launch, fields } = this.host.entry;
    const pinned = fields.era === "auto" ? undefined : fields.era;
    try {
      if (launch.transport === "sse") return await this.initialize(await this.open("sse"));
      if (pinned === "legacy") return await this.legacy(await this.open(launch.transport));
      if (!pinned && known?.era === "legacy") {
        const connection = await this.initialize(await this.open(known.transport)).catch(unlessLogin);
        if (connection) return connection;
      }
      const connection = await this.open(launch.transport);
      return await (pinned ? this.discover(connection) : this.probe(connection, known?.era === "modern"));
    } catch (error) {
      await this.close();
      throw this.signal.aborted ? this.signal.reason : error;
    }
  }

  /** A legacy session with a server that also speaks the modern era, if it keeps such sessions. */
  async legacySession(): Promise<Connection | undefined> {
    const connection = await this.initialize(await this.open("streamable-http")).catch(() => undefined);
    if (connection && "session" in connection.transport && connection.transport.session) return connection;
    await this.close();
    return undefined;
  }

  async close(): Promise<void> {
    await this.current?.close();
  }

  private async open(kind: Transport["kind"]): Promise<Connection> {
    const { host, services } = this;
    await this.close();
    const create = await services.openTransport(kind, host.entry, host.tail);
    this.signal.throwIfAborted();
    return (this.current = new Connection(host, services, create));
  }
  private async probe(connection: Connection, expected: boolean): Promise<Connection> {
    const { kind, pid } = connection.transport;
    const probe = this.discover(connection).catch((error: unknown) => Fault.from(error));
    const patience = expected ? startTimeout(this.host.entry, this.services.settings) / 2 : SILENCE_MS;
    const answer = await (kind === "stdio" || kind === "local" ? withTimeout(probe, patience) : probe);
    if (answer instanceof Connection) return answer;
    if (!answer) return this.breakSilence(connection, probe);
    if (kind === "stdio" ? !pid : answer.code === "needs_login") throw answer;
    // Some legacy servers exit on a request that they do not know.
    if (connection.fault) return this.legacy(await this.open(kind));
    const supported = rpcCodeOf(answer) === -32022 ? errorData(answer, "supported")?.items : undefined;
    // Behind a balancer, one instance may refuse a version that the server as a whole names.
    if (supported?.some((version) => version.string === MODERN)) return this.discover(connection);
    if (supported && !supported.some((version) => LEGACY.includes(version.string ?? ""))) throw answer;
    // An outage or a refused login says nothing about the era.
    const status = httpStatusOf(answer);
    if (kind === "streamable-http" && answer.code !== "upstream_error" && (!status || [401, 403, 429].includes(status)))
      throw answer;
    return this.legacy(connection).catch(async (error: unknown) => {
      if (kind !== "stdio" || !connection.fault) throw error;
      return this.legacy(await this.open(kind));
    });
  }

  /** The server ignores the probe, or is still starting. Whichever it is, it will answer one of the two. */
  private async breakSilence(connection: Connection, probe: Promise<Connection | Fault>): Promise<Connection> {
    const refused = await this.initialize(connection).then(
      () => undefined,
      (error: unknown) => Fault.from(error),
    );
    const late = await withTimeout(probe, refused ? SILENCE_MS : 0);
    if (!refused) {
      if (late instanceof Connection) this.lateEra = "modern";
      return connection;
    }
    if (connection.fault) return this.legacy(await this.open("stdio"));
    return this.discover(connection).catch(() => Promise.reject(refused));
  }

  private async discover(connection: Connection): Promise<Connection> {
    connection.transport.version = MODERN;
    const greeting = await connection.request("server/discover", Json.EMPTY, "modern");
    if (!greeting.get("supportedVersions")?.items.some((version) => version.string === MODERN)) {
      throw new Fault("upstream_error", `the server does not speak ${MODERN}: ${greeting.excerpt}`);
    }
    // Unless `initialize` overtook the probe.
    if (connection.transport.version === MODERN) Object.assign(connection, { era: "modern", greeting });
    return connection;
  }

  private async legacy(connection: Connection): Promise<Connection> {
    try {
      return await this.initialize(connection);
    } catch (error) {
      if (![400, 404, 405].includes(httpStatusOf(Fault.from(error)))) throw error;
      const fallback = await this.open("sse");
      return this.initialize(fallback).catch((other: unknown) => {
        unlessLogin(other);
        throw "confirmed" in fallback.transport && fallback.transport.confirmed ? other : error;
      });
    }
  }

  private initialize(connection: Connection): Promise<Connection> {
    return initialize(connection).then(() => connection);
  }
}

export async function initialize(connection: Connection): Promise<void> {
  const { transport, host } = connection;
  transport.version = undefined;
  const params = Json.object({
    protocolVersion: Json.of(NEWEST_LEGACY),
    capabilities: host.offer,
    clientInfo: GATEWAY,
  });
  const greeting = await connection.request("initialize", params, "legacy");
  const version = greeting.get("protocolVersion")?.string ?? "";
  if (!/^\d{4}-\d\d-\d\d$/.test(version))
    throw new Fault("upstream_failed", `the server's greeting names no protocol version: ${greeting.excerpt}`);
  transport.version = version;
  Object.assign(connection, { era: "legacy", greeting });
  const late = `the server did not take notifications/initialized in time (the entry's "startTimeout", or --start-timeout)`;
  await orTimeout(
    connection.notify("notifications/initialized"),
    startTimeout(host.entry, connection.services.settings),
    late,
  );
  await transport.listen?.();
}
