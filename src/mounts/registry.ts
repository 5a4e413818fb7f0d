import type { Channel } from "../config/channel.js";
import type { GroupConfig } from "../config/config.js";
import { randomId } from "../util/hash.js";
import type { Entry, Resolved } from "../config/entry.js";
import { Mask } from "../config/secrets/mask.js";
import { EXAMPLES, readAmount } from "../util/units.js";
import { Skip } from "../config/resolve/variables.js";
import { Fault } from "../util/fault.js";
import type { Hub } from "./hub.js";
import type { Registered, Registration } from "./registration.js";

const TAKEN = new Skip("invalid", "the program that runs this gateway has registered a server of this name");

/**
 * A transport can be started and initialised once, so it stays open while its server is switched off. Each run gets a
 * view of it, and a later run the first one's greeting.
 */
function reopenable(transport: Channel): () => Channel {
  let started: Promise<void> | undefined;
  let greeting: { id: unknown; answer?: object } | undefined;
  return () => {
    const view: Channel = {
      start: () => (started ??= transport.start()),
      async send(message) {
        const { id, method }: { id?: unknown; method?: unknown } = message;
        if (method === "initialize" && greeting?.answer) return view.onmessage?.({ ...greeting.answer, id });
        if (method === "initialize") greeting = { id };
        return transport.send(message);
      },
      close: () => Promise.resolve(),
    };
    transport.onmessage = (message) => {
      if (greeting && "result" in message && "id" in message && message.id === greeting.id) greeting.answer = message;
      view.onmessage?.(message);
    };
    transport.onclose = () => view.onclose?.();
    return view;
  };
}

/** The servers that a program using the library has added. They belong to the global group. */
export class Registry {
  private readonly entries = new Map<string, Entry>();
  private readonly transports = new Set<Channel>();

  constructor(private readonly hub: Hub) {}

  register({ id, name = id, description, timeout: given = "60s", tools, transport }: Registration): Registered {
    const timeout = readAmount(given, "duration");
    const refuse = (why: string) => new Fault("invalid_config", `cannot register ${JSON.stringify(id)}: ${why}`);
    if (!id || !name) throw refuse("it needs an id");
    if (this.entries.has(id)) throw refuse("this id is already registered");
    if (this.hub.groups(this.hub.daemon).global.entries.some((entry) => entry.name === name))
      throw refuse(`there is already a global server named ${name}`);
    if (Array.isArray(tools) === Boolean(transport)) throw refuse('it needs either "tools" or "transport"');
    if (tools?.some((tool) => typeof tool.execute !== "function")) throw refuse("every tool needs an execute function");
    if (timeout === undefined) throw refuse(`"timeout" must be ${EXAMPLES.duration}`);
    if (this.hub.draining) throw refuse("the gateway is closed");

    const view = transport && reopenable(transport);
    const open = async () => view?.() ?? (await import("../transports/in-process/server.js")).channelTo(tools ?? []);
    const fields = { description, timeout, eager: true, era: transport ? undefined : ("legacy" as const) };
    const entry: Entry = {
      name,
      group: "global",
      fields,
      scope: "shared",
      launch: { transport: "local", open, opened: 0 },
      key: randomId(),
      mask: new Mask([]),
      supplied: [],
    };
    this.entries.set(id, entry);
    if (transport) this.transports.add(transport);
    this.hub.reconciler.follow(undefined);

    const dispose = () => {
      if (this.entries.get(id) !== entry) return;
      this.entries.delete(id);
      this.hub.reconciler.withdraw(() => (each) => each === entry, "its registration was disposed of");
      if (transport) setImmediate(() => void this.closeTransport(transport));
    };
    return { dispose, [Symbol.dispose]: dispose };
  }

  async close(): Promise<void> {
    await Promise.all([...this.transports].map((transport) => this.closeTransport(transport)));
  }

  private async closeTransport(transport: Channel): Promise<void> {
    if (this.transports.delete(transport)) await transport.close().catch(() => {});
  }

  /** The global file's group with the registered servers added. */
  extend(global: GroupConfig): GroupConfig {
    if (!this.entries.size) return global;
    const own = [...this.entries.values()];
    const yielding = (entry: Resolved): Resolved =>
      own.some(({ name }) => name === entry.name) ? { name: entry.name, group: "global", skip: TAKEN } : entry;
    return { ...global, entries: [...global.entries.map(yielding), ...own] };
  }
}
