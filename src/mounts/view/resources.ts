import type { Kind } from "../catalog/catalog.js";
import type { Mount } from "../upstreams/mount.js";
import { aliasOf, aliasTag, readAlias } from "./names.js";
import type { Table } from "./table.js";

/** Past these limits a link is handed out as an alias, which needs no memory. */
const MAX_LINKS = 4096;
const MAX_LINK_LENGTH = 2048;
const SELF_CONTAINED = /^(?:https?|data):/;

export interface Located {
  mount: Mount;
  /** The URI as its server knows it. */
  uri: string;
}

/** An extension's say in where URIs lead, for URIs that must stay together. It holds until its view changes. */
export interface UriSpace {
  /** Equal for two spaces that decide alike. */
  readonly id: string;
  /** Comes before lists, links and templates. Returns nothing for a URI that is left to them. */
  locate(exposed: string): Located | "nowhere" | undefined;
  /** The reverse of `locate`. */
  expose(mountId: string, uri: string): string | undefined;
  /** The mount for a URI that no list or link has, given the one whose template fits best. */
  guess(exposed: string, byTemplate: string | undefined): string | undefined;
  /** The URIs that clients have for this one, of each shown mount that was moved away from it. */
  movedForms(uri: string, isShown: (mount: Mount) => boolean): string[];
}

/** Which mount a resource URI belongs to. */
export class ResourceRoutes {
  /** By URI, the mount of each link that a result handed out and that no list or template explains. */
  readonly links = new Map<string, string>();

  constructor(
    private readonly source: { readonly mounts: ReadonlyMap<string, Mount>; linksChanged(): void },
    private readonly table: (kind: Kind) => Table,
    private readonly space: () => UriSpace | undefined,
  ) {}

  /** Routes by alias, space, list, link and template, in that order. */
  locate(exposed: string): Located | undefined {
    const { mounts } = this.source;
    const alias = readAlias(exposed);
    const aliased = alias && [...mounts.values()].find(({ id }) => aliasTag(id) === alias.tag);
    if (alias && aliased) return { mount: aliased, uri: alias.uri };
    const space = this.space();
    const placed = space?.locate(exposed);
    if (placed) return placed === "nowhere" ? undefined : placed;
    const { routes, templates } = this.table("resourceTemplates");
    const listed =
      this.table("resources").routes.get(exposed)?.mountId ?? this.links.get(exposed) ?? routes.get(exposed)?.mountId;
    const fitted = listed ?? templates?.ownerOf(exposed);
    const mount = mounts.get((space && !listed ? space.guess(exposed, fitted) : fitted) ?? "");
    return mount && { mount, uri: exposed };
  }

  /** Whether a URI must not be sent to a server on a guess, since it is contested or its owner has gone. */
  leadsNowhere(exposed: string): boolean {
    return this.space()?.locate(exposed) === "nowhere";
  }

  /** The end of an error's message that names the URIs to use in place of this one. It is empty if there are none. */
  adviceFor(exposed: string, isShown: (mount: Mount) => boolean): string {
    const moved = exposed.length > MAX_LINK_LENGTH ? [] : this.space()?.movedForms(exposed, isShown);
    return moved?.length ? `; use ${moved.join(" or ")}` : "";
  }

  /** The form in which a mount's URI is given to clients, so that it leads back to that mount. */
  expose(mountId: string, uri: string): string {
    const placed = this.space()?.expose(mountId, uri);
    if (placed !== undefined) return placed;
    const found = this.locate(uri);
    if (found) return found.mount.id === mountId && found.uri === uri ? uri : aliasOf(mountId, uri);
    // A web link may be meant for a browser, so it is never aliased for lack of room. The oldest is forgotten.
    const usableAsIs = SELF_CONTAINED.test(uri);
    if (usableAsIs && this.links.size >= MAX_LINKS) {
      for (const old of this.links.keys()) if (SELF_CONTAINED.test(old) && this.links.delete(old)) break;
    }
    if (this.links.size >= MAX_LINKS || uri.length > MAX_LINK_LENGTH) return usableAsIs ? uri : aliasOf(mountId, uri);
    // A copy: a slice would keep the whole result alive.
    this.links.set(Buffer.from(uri).toString(), mountId);
    this.source.linksChanged();
    return uri;
  }
}
