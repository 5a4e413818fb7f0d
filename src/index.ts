import { once } from "node:events";
import type { LookupFunction } from "node:net";
import type { FastifyInstance } from "fastify";
import { Config } from "./config/config.js";
import { type Options, resolveSettings, type Settings } from "./config/settings.js";
import { ResponseWriter } from "./http/response-writer.js";
import { Hub } from "./mounts/hub.js";
import type { Registered, Registration } from "./mounts/registration.js";
import { buildApp } from "./server/app.js";
import { Access } from "./server/auth.js";
import { lockHome } from "./state/lock.js";
import { ensureTokens, type Tokens } from "./state/tokens.js";
import { observe } from "./telemetry/telemetry.js";
import { Dialer } from "./transports/network/dialer.js";
import { Logins } from "./transports/oauth/logins.js";
import { transportOpener } from "./transports/open.js";
import { Processes } from "./transports/stdio/processes.js";
import { withTimeout } from "./util/async.js";
import { systemClock } from "./util/clock.js";
import { errnoOf, Fault, messageOf } from "./util/fault.js";
import { createLog } from "./util/log.js";

export type { Options, Registered, Registration, Tokens };
export type { SchemaTool, Tool, ToolOutput } from "./transports/in-process/types.js";

export interface Gateway {
  /** Where it listens, such as `http://127.0.0.1:7420`. The MCP endpoint is `/mcp` below it. */
  readonly url: string;
  readonly tokens: Tokens;
  /** Mounts a server of this process in the global group. Throws if its id or its name is taken. */
  register(registration: Registration): Registered;
  /** Lets calls in flight finish, within `drainTimeout`, and then stops every server. */
  close(): Promise<void>;
  /** Resolves once it has closed, by `close` or by `POST /api/stop`. */
  readonly closed: Promise<void>;
  /** Ends every server process at once, for a program that is about to exit. */
  kill(): void;
}

/** Starts a gateway. Resolves once it listens. `lookup` resolves the names of remote servers, as `dns.lookup` does. */
export async function createGateway({
  lookup,
  ...options
}: Options & { lookup?: LookupFunction } = {}): Promise<Gateway> {
  const settings = resolveSettings(options);
  const { state } = settings.folders;
  const log = createLog(settings.logLevel);
  const lock = await lockHome(state);
  const processes = new Processes(state, log);
  const dialer = new Dialer(settings, log, systemClock, lookup);
  const logins = new Logins(dialer, settings, log, systemClock);
  const outbound = new ResponseWriter(settings);
  let hub: Hub | undefined;
  let closeObservers: (() => Promise<unknown>) | undefined;
  let app: FastifyInstance | undefined;

  const kill = () => {
    processes.close();
    lock.release();
  };
  const close = async () => {
    const deadline = Date.now() + settings.drainTimeout;
    await hub?.close();
    await withTimeout(outbound.flushed(), deadline - Date.now());
    await closeObservers?.();
    await logins.close();
    await app?.close();
    kill();
  };

  try {
    const tokens = ensureTokens(state, settings.env);
    const access = new Access(settings, tokens);
    await processes.endLeftovers();
    const openTransport = transportOpener({ settings, log, clock: systemClock, processes, dialer, logins });
    const services = { settings, log, processes, logins, openTransport };
    let url: URL | undefined = undefined;
    const isGateway = (other: URL) =>
      other.port === url?.port &&
      /^\/mcp\/?$/.test(other.pathname) &&
      (access.isOwnHost(other.host) || other.hostname === "0.0.0.0");
    hub = new Hub(services, new Config(settings, Object.values(tokens), log, isGateway));
    closeObservers = await observe(hub);
    app = buildApp(hub, access, outbound);
    url = await listen(app, settings);
    hub.daemon.touch();
    lock.announce(url.origin);
    log.info({ url: url.origin, config: settings.config }, "listening");
    const { events, registry } = hub;
    const closed = once(events, "stop").then(close);
    return {
      url: url.origin,
      tokens,
      closed,
      register: (registration) => registry.register(registration),
      close: () => (events.emit("stop"), closed),
      kill,
    };
  } catch (error) {
    await close();
    throw error;
  }
}

async function listen(app: FastifyInstance, { host, port }: Settings): Promise<URL> {
  try {
    const bound = new URL(await app.listen({ host, port })).port;
    const reachable = { "0.0.0.0": "127.0.0.1", "::": "::1" }[host] ?? host;
    return new URL(`http://${reachable.includes(":") ? `[${reachable}]` : reachable}:${bound}`);
  } catch (error) {
    const inUse = `port ${port} on ${host} is already in use; stop what listens there, or choose another with --port`;
    throw new Fault(
      "unavailable",
      errnoOf(error) === "EADDRINUSE" ? inUse : `cannot listen on ${host}:${port}: ${messageOf(error)}`,
    );
  }
}
