import { lookup as systemLookup } from "node:dns";
import type { LookupFunction } from "node:net";
import type { Logger } from "pino";
import type { Settings } from "../../config/settings.js";
import type { Clock } from "../../util/clock.js";
import type { Network, RemoteEntry } from "./network.js";
import { type Credentials, Remote } from "./remote.js";

/** Opens HTTP to remote servers and their issuers. undici is loaded at first use, as local servers never need it. */
export class Dialer {
  /** When each entry's `Retry-After` ends, by the entry's key. A pause outlasts a connection. */
  readonly #pauses = new Map<string, number>();

  constructor(
    private readonly settings: Settings,
    private readonly log: Logger,
    private readonly clock: Clock,
    private readonly lookup: LookupFunction = systemLookup,
  ) {}

  /** `exposed` says that the URLs to be requested were named by a server at a public address. */
  async network(entry: RemoteEntry, exposed = false): Promise<Network> {
    const { Network } = await import("./network.js");
    return new Network(entry, exposed, this.settings, this.log, this.lookup);
  }

  async remote(entry: RemoteEntry, credentials?: Credentials): Promise<Remote> {
    return new Remote(await this.network(entry), this.#pauses, this.clock, credentials);
  }
}
