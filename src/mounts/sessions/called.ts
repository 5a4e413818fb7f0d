import type { Resolved } from "../../config/entry.js";
import { listOf, open, text, type Valid } from "../../util/schema.js";
import { type Mount, mountIdOf } from "../upstreams/mount.js";
import type { ServerLife } from "../upstreams/spec.js";
import { namespaceOf } from "../view/names.js";

export const CALLED = open(
  { owners: listOf(open({ key: text, mount: text }, "key", "mount")), holdingState: listOf(text), notes: listOf(text) },
  "owners",
  "holdingState",
);

const EARLIER: ServerLife = { endedBy: "the gateway was restarted" };
const GONE = "such as an open transaction, page or login, is gone";

/** What a session must be told in place of a call. Call `delivered` once its client has been answered with `text`. */
export interface Notice {
  text: string;
  delivered(): void;
}

/** Reads and prompts are told of a move apart from tools. An agent's program may make one unseen by its model. */
const keyOf = (entry: Resolved, isTool: boolean) => `${isTool ? "tools" : "reads"} ${namespaceOf(entry)}`;

/**
 * The servers that a session has called, so that it is told when one is replaced. An agent that ran a server itself
 * would have seen it go, and would not send DELETE in the belief that its BEGIN still stands.
 */
export class CalledServers {
  /** The id of the mount that the session takes each prefix to stand for. */
  readonly #owners = new Map<string, string>();
  /** By mount id: the life of the server in which the session's calls may have left state. */
  readonly #lives = new Map<string, ServerLife>();
  readonly #notes: Set<string>;

  /** `save` stores the session. `namesShowMounts`: exposed names differ by group, so a name cannot move. */
  constructor(
    record: Valid<typeof CALLED> | undefined,
    private readonly namesShowMounts: boolean,
    private readonly save: () => void,
  ) {
    for (const { key, mount } of record?.owners ?? []) this.#owners.set(key, mount);
    for (const id of record?.holdingState ?? []) this.#lives.set(id, EARLIER);
    this.#notes = new Set(record?.notes);
  }

  get holdsAnyState(): boolean {
    return this.#lives.size > 0;
  }

  holdsState(mount: Mount): boolean {
    return this.#lives.has(mount.id);
  }

  /**
   * Call this before a call is sent, so that it is on the disk if the daemon is killed. `life` is given if the call may
   * leave state in the server.
   */
  calling({ id, entry }: Mount, isTool: boolean, life: ServerLife | undefined): void {
    const known = this.#lives.get(id);
    // A call that waited through an edit leaves its state in a server that is about to stop.
    const leavesState = life && !entry.fields.stateless && life !== known && (!known || life.endedBy);
    if (leavesState) this.#lives.set(id, life);
    if (this.#noteOwner(keyOf(entry, isTool), id) || leavesState) this.save();
  }

  /** Notes that an entry hides another, so that not even a first call reaches it unannounced. True if that is new. */
  expect(hidden: Resolved, by: Resolved): boolean {
    return [true, false].filter((isTool) => this.#noteOwner(keyOf(hidden, isTool), mountIdOf(by))).length > 0;
  }

  /** The session knows that this life is over, or without one the current life: its call failed, or it asked for that. */
  told({ id }: Mount, life = this.#lives.get(id)): void {
    if (life && life === this.#lives.get(id) && this.#lives.delete(id)) this.save();
  }

  /** `mounts` are the session's. Two of them may have one prefix, which is no move. */
  noticeFor(mount: Mount, isTool: boolean, mounts: ReadonlyMap<string, Mount>): Notice | undefined {
    const { name, group, fields, mask } = mount.entry;
    const { holderCount, life: current } = mount.upstream;
    const key = keyOf(mount.entry, isTool);
    const before = this.#owners.get(key) ?? mount.id;
    const life = isTool ? this.#lives.get(mount.id) : undefined;
    // A call that was made before an edit finishes on the server that it was made for.
    if (before !== mount.id && !mounts.has(before) && holderCount) {
      const earlier = before.replace(":", " server ");
      const text = `This call was not sent: ${namespaceOf(mount.entry)} now means the ${group} server ${name} in place of the ${earlier}, and may work on other data. Whatever the earlier one held, ${GONE}. Call again if you mean the new one.`;
      const delivered = () => {
        this.#owners.set(key, mount.id);
        if (life && life === this.#lives.get(mount.id)) this.#lives.delete(mount.id);
        this.save();
      };
      return { text, delivered };
    }
    if (!life || life === current || fields.stateless || (!holderCount && !life.endedBy)) return undefined;
    const why = mask.text(life.endedBy ?? "its settings changed");
    const text = `This call was not sent: the server ${name} was replaced since your last call, because ${why}. Whatever it held, ${GONE}. Restore what you need, and call again.`;
    return { text, delivered: () => this.told(mount, life) };
  }

  /** Stores what an extension has learned of the session's clients, which outlive the daemon. Notes are never removed. */
  note(fact: string): void {
    if (this.#notes.has(fact)) return;
    this.#notes.add(fact);
    this.save();
  }

  hasNote(fact: string): boolean {
    return this.#notes.has(fact);
  }

  /** Goes on from an ended session of the same id. */
  takeOver(ended: CalledServers): void {
    for (const [key, id] of ended.#owners) this.#owners.set(key, id);
    for (const [id, life] of ended.#lives) this.#lives.set(id, life);
    for (const fact of ended.#notes) this.#notes.add(fact);
  }

  toRecord(): Valid<typeof CALLED> {
    return {
      owners: [...this.#owners].map(([key, mount]) => ({ key, mount })),
      holdingState: [...this.#lives.keys()],
      notes: this.#notes.size ? [...this.#notes] : undefined,
    };
  }

  #noteOwner(key: string, id: string): boolean {
    return !this.namesShowMounts && !this.#owners.has(key) && Boolean(this.#owners.set(key, id));
  }
}
