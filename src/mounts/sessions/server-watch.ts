import { listChangedMethod } from "../../protocol/capabilities.js";
import { digest } from "../../util/hash.js";
import { type Kind, RESOURCE_KINDS } from "../catalog/catalog.js";
import { ToolFilter } from "../policy/tool-filter.js";
import type { Mount } from "../upstreams/mount.js";
import type { View } from "../view/view.js";

/** Decides which list changes the clients of one server are told of. Those of the session's other servers are not theirs. */
export class ServerWatch {
  readonly #filter: ToolFilter;
  #due = new Set<string>();
  #signatures: Record<string, string> | undefined;
  #wasServed = false;

  constructor(
    private readonly view: View,
    server: string,
  ) {
    this.#filter = new ToolFilter(new URLSearchParams({ server }).toString());
    this.#compare();
  }

  get mount(): Mount | undefined {
    return this.view.mountFor(this.#filter);
  }

  /** The server has been mounted with a catalog, within the limits of the session's token. */
  get wasServed(): boolean {
    return this.#wasServed;
  }

  /** Notes an upstream's own notification. */
  heard(method: string, upstream: object): void {
    if (this.mount?.upstream === upstream) this.#due.add(method);
  }

  /** Returns the notifications that are due, and takes them as sent. */
  takeDue(): Set<string> {
    this.#compare();
    const due = this.#due;
    this.#due = new Set();
    return due;
  }

  #compare(): void {
    const { view, mount } = this;
    const signature = (...kinds: Kind[]) => {
      if (!mount || !view.reaches(mount, this.#filter)) return "";
      return kinds.map((kind) => view.signature(kind, [mount])).join("");
    };
    const withheld = mount ? view.toolsOf(mount.id).map((route) => view.withheld(route, this.#filter)) : [];
    const now = {
      tools: digest([signature("tools"), withheld], 12),
      prompts: signature("prompts"),
      resources: signature(...RESOURCE_KINDS),
    };
    for (const [list, value] of Object.entries(now))
      if (this.#signatures && this.#signatures[list] !== value) this.#due.add(listChangedMethod(list));
    this.#signatures = now;
    this.#wasServed ||= mount?.upstream.catalog !== undefined && view.mayKnowOf(mount.entry);
  }
}
