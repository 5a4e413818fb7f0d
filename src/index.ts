import { EventEmitter } from "node:events";
import type { LookupFunction } from "node:net";
import type { FastifyInstance } from "fastify";
import { Config } from "./config/config.js";
import { holdsAny } from "./config/secrets/mask.js";
import { type Options, resolveSettings, type Settings } from "./config/settings.js";
import { BodyReader } from "./http/body.js";
import { ResponseWriter } from "./http/response-writer.js";
import type { Events } from "./mounts/events.js";
import { Mounts } from "./mounts/mounts.js";
import { TokenStore } from "./mounts/policy/token-store.js";
import type { Registered, Registration } from "./mounts/reconcile/registration.js";
import { buildApp } from "./server/app.js";
import { Auth } from "./server/auth.js";
import { Handover } from "./server/handover.js";
import { Lifecycle } from "./server/lifecycle.js";
import type { Inheritance, Succession } from "./server/succession.js";
import { lockHome } from "./state/lock.js";
import { ensureTokens, type Tokens } from "./state/tokens.js";
import { collectMetrics, startTelemetry } from "./telemetry/telemetry.js";
import { Dialer } from "./transports/network/dialer.js";
import { LoginFlow } from "./transports/oauth/flow.js";
import { Logins } from "./transports/oauth/logins.js";
import { transportOpener } from "./transports/open.js";
import { NpxPrograms } from "./transports/stdio/npx/programs.js";
import { Processes } from "./transports/stdio/processes.js";
import { withTimeout } from "./util/async.js";
import { systemClock } from "./util/clock.js";
import { errnoOf, Fault, messageOf } from "./util/fault.js";
import { createLog } from "./util/log.js";
import { MemoryBudget } from "./util/memory-budget.js";
import { VERSION } from "./util/version.js";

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

/** What `patchbay serve` adds to a gateway, since it owns the process. */
export interface DaemonProcess extends Partial<Succession> {
  inherited?: Inheritance | undefined;
  /** Called after each line of the log. */
  logged?: (() => void) | undefined;
}

/** Starts a gateway. Resolves once it listens. `lookup` resolves the names of remote servers, as `dns.lookup` does. */
export async function createGateway(
  { lookup, ...options }: Options & { lookup?: LookupFunction } = {},
  daemon: DaemonProcess = {},
): Promise<Gateway> {
  const settings = resolveSettings(options);
  const { state } = settings.folders;
  const log = createLog(settings.logLevel, daemon.logged);
  const clock = systemClock;
  const runtime = { settings, log, clock };
  const lock = await lockHome(state);
  /** What closes each part that has been opened. They run in reverse order, also when a later part fails to open. */
  const closers: (() => unknown)[] = [() => lock.release()];
  const close = async () => {
    for (const closer of closers.toReversed()) {
      try {
        await closer();
      } catch (error) {
        log.error({ err: error }, "a part failed to close");
      }
    }
  };

  try {
    const tokens = ensureTokens(state, settings.env);
    const restricted = new TokenStore(runtime);
    closers.push(() => restricted.close());
    const auth = new Auth(settings, tokens, restricted);
    const trust = { covering: (workspace: string) => config.trust.covering(workspace) };
    const processes = new Processes(state, log, { settings, trust, port: () => url.port });
    closers.push(() => processes.close());
    const npx = new NpxPrograms(processes, runtime);
    closers.push(() => npx.close());

    // No entry is resolved before the app listens.
    const isGateway = ({ port, pathname, host, hostname }: URL) =>
      port === url.port && /^\/mcp\/?$/.test(pathname) && (auth.isOwnHost(host) || hostname === "0.0.0.0");
    const holdsToken = (text: string) => holdsAny(text, [tokens.agent, tokens.admin]) || restricted.appearIn(text);
    const config = new Config(settings, holdsToken, log, isGateway);
    closers.push(() => config.close());

    const budget = new MemoryBudget(settings.maxBuffered, settings.callTimeout, clock);
    const dialer = new Dialer(settings, log, clock, lookup, budget);
    const logins = new Logins(dialer, settings, log, clock);
    const events: Events = new EventEmitter();
    const telemetry = await startTelemetry(events.setMaxListeners(0), runtime, budget);
    closers.push(telemetry.close);
    const open = transportOpener({ settings, log, budget, processes, dialer, logins });
    const mounts = new Mounts(config, restricted, open, events, runtime, budget, npx);
    const writer = new ResponseWriter(settings, budget);
    const handover = new Handover(auth, writer, runtime);
    const lifecycle = new Lifecycle({ mounts, processes, handover, runtime }, daemon);
    void lock.lost.then(() => {
      log.error({ state }, "another daemon has taken this home, so this one stops");
      return lifecycle.end();
    });
    const app = buildApp(auth, {
      mounts,
      config,
      reader: new BodyReader(settings, budget),
      writer,
      runtime,
      logins: new LoginFlow(logins, mounts.loginUsers),
      metrics: collectMetrics(events, () => ({
        sessions: mounts.sessions.all().length,
        activeSessions: mounts.active.filter(({ session }) => session).length,
        processes: processes.count,
        bufferedBytes: budget.used,
      })),
      history: telemetry.history,
      control: lifecycle,
      claim: lock.id,
    });
    handover.watch(app, daemon.inherited);
    closers.push(
      () => app.close(),
      // fastify does this only for a socket that it has opened itself.
      () => app.server.close().closeAllConnections(),
      () => logins.close(),
      async () => {
        const deadline = clock.now() + settings.drainTimeout;
        await lifecycle.closeMounts();
        await withTimeout(writer.flushed(), deadline - clock.now());
      },
    );

    const url = await listen(app, settings, daemon.inherited);
    // Only a daemon that has the port as well as the lock may take recorded servers for leftovers.
    const ending = processes.endLeftovers();
    mounts.start();
    daemon.inherited?.deliverTo(app.server);
    lock.announce(url.origin);
    log.info({ url: url.origin, config: settings.config, version: VERSION, pid: process.pid }, "listening");
    await ending;
    const closed = lifecycle.ending.then(close);
    return {
      url: url.origin,
      tokens,
      closed,
      register: (registration) => mounts.register(registration),
      close() {
        lifecycle.end();
        return closed;
      },
      kill() {
        processes.close();
        lock.release();
      },
    };
  } catch (error) {
    await close();
    throw error;
  }
}

async function listen(app: FastifyInstance, { host, port }: Settings, inherited?: Inheritance): Promise<URL> {
  try {
    await app.ready();
    const bound = inherited ? await inherited.listen(app.server) : new URL(await app.listen({ host, port })).port;
    const reachable = { "0.0.0.0": "127.0.0.1", "::": "::1" }[host] ?? host;
    return new URL(`http://${reachable.includes(":") ? `[${reachable}]` : reachable}:${bound}`);
  } catch (error) {
    const inUse = `port ${port} on ${host} is already in use; stop what listens there, or choose another with --port, or "port" in settings.json`;
    throw new Fault(
      "unavailable",
      errnoOf(error) === "EADDRINUSE" ? inUse : `cannot listen on ${host}:${port}: ${messageOf(error)}`,
    );
  }
}
