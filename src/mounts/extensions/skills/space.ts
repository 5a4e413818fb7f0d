import { skillSettings } from "../../../protocol/skills.js";
import { digest } from "../../../util/hash.js";
import { WeakCache } from "../../../util/weak-cache.js";
import { type Kind, RESOURCE_KINDS } from "../../catalog/catalog.js";
import type { Mount } from "../../upstreams/mount.js";
import { aliasOf, fitOf } from "../../view/names.js";
import type { Located, UriSpace } from "../../view/resources.js";
import type { View } from "../../view/view.js";
import { Layout } from "./layout.js";
import { hasSkillScheme, labelOf, movedUri, readMoved } from "./uris.js";

/** How many unlisted skills a session remembers of each server. */
const MAX_LEARNED = 1024;

export const hasSkills = ({ upstream }: Mount): boolean => skillSettings(upstream.catalog?.capabilities) !== undefined;

const urisOf = ({ upstream }: Mount, kind: Kind) => upstream.lists.list(kind)?.items.map(({ name }) => name) ?? [];

/** Where the URIs of skills lead, among one set of mounts. */
export class SkillSpace implements UriSpace {
  constructor(
    readonly id: string,
    private readonly layout: Layout,
    private readonly mounts: ReadonlyMap<string, Mount>,
  ) {}

  locate(exposed: string): Located | "nowhere" | undefined {
    const moved = readMoved(exposed);
    if (moved) {
      const mount = [...this.mounts.values()].find(({ id }) => labelOf(id) === moved.label);
      return mount ? { mount, uri: moved.uri } : "nowhere";
    }
    const keeper = this.layout.keeperOf(exposed);
    if (keeper === undefined) return this.layout.movedFrom(exposed).length > 1 ? "nowhere" : undefined;
    const mount = this.mounts.get(keeper);
    return mount ? { mount, uri: exposed } : "nowhere";
  }

  expose(mountId: string, uri: string): string | undefined {
    const isMovable = uri.includes("://");
    if (isMovable && this.layout.movedFrom(uri).includes(mountId)) return movedUri(mountId, uri);
    const found = this.locate(uri);
    if (!found) return undefined;
    if (found !== "nowhere" && found.mount.id === mountId && found.uri === uri) return uri;
    return isMovable ? movedUri(mountId, uri) : aliasOf(mountId, uri);
  }

  /** A skill need not be listed. If several servers could have it, the first one's template must not decide. */
  guess(exposed: string, byTemplate: string | undefined): string | undefined {
    if (!hasSkillScheme(exposed)) return byTemplate;
    const templatesOf = (mount: Mount) => urisOf(mount, "resourceTemplates").filter(hasSkillScheme);
    const fitFor = (mount: Mount) =>
      templatesOf(mount).reduce((best, template) => Math.max(best, fitOf(template, exposed)), -1);
    const mounts = [...this.mounts.values()];
    const fitted = this.mounts.get(byTemplate ?? "");
    // A template that names more than the scheme, and fits better than any other server's, tells whose the URI is.
    const least = Math.max("skill://".length, ...mounts.filter((mount) => mount !== fitted).map(fitFor));
    if (fitted && fitFor(fitted) > least) return byTemplate;
    const servers = mounts.filter(hasSkills);
    const likely = servers.filter((mount) => servers.length === 1 || !templatesOf(mount).length || fitFor(mount) >= 0);
    return likely.length > 1 ? undefined : (byTemplate ?? likely[0]?.id);
  }

  movedForms(uri: string, isShown: (mount: Mount) => boolean): string[] {
    const mounts = this.layout.movedFrom(uri).flatMap((id) => this.mounts.get(id) ?? []);
    return mounts.filter(isShown).map(({ id }) => movedUri(id, uri));
  }
}

/** What a session remembers of its skills. */
interface Memory {
  /** Identifies the lists that `layout` was made from. `id` also covers its history. */
  offersId?: string;
  id?: string;
  layout?: Layout;
  /** By mount, the skills that `skills/get` has found and no list has. */
  readonly learned: Map<string, Set<string>>;
}

/** Keeps each session's layout from one change to the next. Sessions with the same lists and history share one. */
export class SkillSpaces {
  readonly #memories = new WeakMap<View, Memory>();
  readonly #layouts = new WeakCache<Layout>();

  /** Returns nothing for a view that has never had a server with skills. */
  of(view: View): SkillSpace | undefined {
    const mounts = [...view.source.mounts.values()];
    if (!this.#memories.has(view) && !mounts.some(hasSkills)) return undefined;
    const memory = this.#memoryOf(view);
    const links = [...view.resources.links];
    const unlisted = mounts.map(({ id }) => ({
      skills: [...(memory.learned.get(id) ?? [])],
      links: links.flatMap(([uri, owner]) => (owner === id ? [uri] : [])),
    }));
    const hashes = ({ id, upstream }: Mount) => [
      id,
      RESOURCE_KINDS.map((kind) => upstream.lists.list(kind)?.namesHash),
    ];
    const offersId = digest([mounts.map(hashes), unlisted]);
    if (!memory.layout || memory.offersId !== offersId) {
      const offerOf = (mount: Mount, index: number) => ({
        mountId: mount.id,
        skills: [...urisOf(mount, "skills"), ...unlisted[index]!.skills],
        resources: [...urisOf(mount, "resources"), ...unlisted[index]!.links],
        templates: urisOf(mount, "resourceTemplates"),
      });
      memory.offersId = offersId;
      memory.id = digest([offersId, memory.id]);
      memory.layout = this.#layouts.get(memory.id, () => new Layout(mounts.map(offerOf), memory.layout));
    }
    return new SkillSpace(memory.id!, memory.layout, view.source.mounts);
  }

  /** Whether a URI leads to a server with skills, whatever the catalogs that are yet to come hold. */
  isPlaced(view: View, exposed: string): boolean {
    const { id = "", layout } = this.#memories.get(view) ?? {};
    const found = layout && new SkillSpace(id, layout, view.source.mounts).locate(exposed);
    return typeof found === "object" && hasSkills(found.mount);
  }

  /** Notes that a mount serves the skill at `uri`, so that its files can be read although it is not listed. */
  learn(view: View, mount: Mount, uri: string): void {
    const { learned } = this.#memoryOf(view);
    const known = learned.get(mount.id) ?? new Set();
    if (known.has(uri) || mount.upstream.lists.list("skills")?.items.some(({ name }) => name === uri)) return;
    if (known.size === MAX_LEARNED) known.delete(known.values().next().value!);
    // A copy: a slice would keep the whole result alive.
    learned.set(mount.id, known.add(Buffer.from(uri).toString()));
    view.invalidate();
  }

  #memoryOf(view: View): Memory {
    const memory = this.#memories.get(view) ?? { learned: new Map() };
    this.#memories.set(view, memory);
    return memory;
  }
}
