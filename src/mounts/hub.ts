import { EventEmitter } from "node:events";
import type { Logger } from "pino";
import type { Config } from "../config/config.js";
import type { Settings } from "../config/settings.js";
import { collectMetrics } from "../telemetry/telemetry.js";
import type { Services } from "../transports/rpc/services.js";
import { withTimeout } from "../util/async.js";
import type { Events } from "./events.js";
import { Guard } from "./guard.js";
import { Pins } from "./policy/pins.js";
import { Switches } from "./policy/switches.js";
import { Pool } from "./pool.js";
import { Reconciler } from "./reconciler.js";
import { Registry } from "./registry.js";
import { type Groups, Session } from "./session.js";
import { Sessions } from "./sessions.js";
import { Tables } from "./view/table.js";

/** The parts of `mounts`, wired together. */
export class Hub {
  readonly settings: Settings;
  readonly log: Logger;
  readonly events: Events = new EventEmitter();
  readonly tables = new Tables();
  readonly reconciler = new Reconciler(this);
  readonly guard = new Guard(this);
  readonly switches: Switches;
  readonly pins: Pins;
  readonly registry = new Registry(this);
  readonly metrics = collectMetrics(this);
  readonly pool: Pool;
  readonly sessions: Sessions;
  /** Holds the global entries for as long as they stand. */
  readonly daemon = new Session("~daemon", "daemon", this);
  /** Shutdown has begun. */
  draining = false;

  constructor(
    services: Services,
    readonly config: Config,
  ) {
    this.settings = services.settings;
    this.log = services.log;
    this.events.setMaxListeners(0);
    this.switches = new Switches(this.settings.folders.state);
    this.pins = new Pins(this.settings.folders.state);
    this.pool = new Pool(services, this.events);
    this.sessions = new Sessions(this);
    Object.assign(this.daemon, { workspace: this.settings.workspace, unloaded: true });
    config.onChange((workspace) => this.reconciler.follow(workspace));
  }

  /** What a session should mount now. */
  groups(session: Session): Groups {
    const groups = this.config.groups(session);
    return { ...groups, global: this.registry.extend(groups.global) };
  }

  /** The sessions that hold mounts. */
  awake(): Session[] {
    return [this.daemon, ...this.sessions.all()].filter(({ groups }) => groups);
  }

  /** The session that a REST request names, or the daemon's. */
  session(id: string | undefined): Session {
    return id === undefined ? this.daemon : this.sessions.get(id);
  }

  /** Runs `look` on a session that lasts only that long. */
  async visit<T>(workspace: string, look: (session: Session) => Promise<T>): Promise<T> {
    const session = this.sessions.private(workspace);
    try {
      this.look(session);
      session.touch();
      return await look(session);
    } finally {
      this.sessions.end(session);
    }
  }

  /** Looks at a session's files without waiting for the watcher. */
  look({ workspace }: Session): void {
    this.config.reread(undefined);
    if (workspace !== undefined) this.config.reread(workspace);
  }

  /** Lets calls in flight finish, within the bound, and then stops everything. */
  async close(): Promise<void> {
    this.draining = true;
    this.config.close();
    const drain = async (session: Session) => {
      while (session.calls.all().some(({ parked }) => !parked)) await session.easing();
    };
    await withTimeout(Promise.all(this.awake().map(drain)), this.settings.drainTimeout);
    this.sessions.close();
    const stopped = this.pool.close();
    for (const session of this.awake()) for (const listener of session.listeners) listener.close();
    await stopped;
    await this.registry.close();
  }
}
