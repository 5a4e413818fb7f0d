interface Folder {
  children?: Map<string, Folder>;
  /** The mounts that have this folder. */
  mounts?: string[];
  /** The mounts that have this folder or one inside it. */
  within: string[];
}

const withOne = (mounts: string[], mountId: string) => (mounts.includes(mountId) ? mounts : [...mounts, mountId]);

/** Which mounts have which folders of URIs. A look-up takes time by its URI's length alone. URIs are in normal form. */
export class Folders {
  readonly #top: Folder = { within: [] };

  add(uri: string, mountId: string): void {
    let folder = this.#top;
    for (const segment of uri.split("/")) {
      const children = (folder.children ??= new Map<string, Folder>());
      folder = children.get(segment) ?? { within: [] };
      children.set(segment, folder);
      folder.within = withOne(folder.within, mountId);
    }
    folder.mounts = withOne(folder.mounts ?? [], mountId);
  }

  /** Each folder that is this URI or holds it, with its mount. */
  around(uri: string): { folder: string; mountId: string }[] {
    return this.#walk(uri).around;
  }

  /** The mounts with a folder that is this one, holds it or is inside it. */
  overlapping(uri: string): string[] {
    const { around, end } = this.#walk(uri);
    return [...around.map(({ mountId }) => mountId), ...(end?.within ?? [])];
  }

  #walk(uri: string) {
    const around = [];
    let end: Folder | undefined = this.#top;
    for (let from = 0; end && from <= uri.length;) {
      const slash = uri.indexOf("/", from);
      const to = slash < 0 ? uri.length : slash;
      end = end.children?.get(uri.slice(from, to));
      for (const mountId of end?.mounts ?? []) around.push({ folder: uri.slice(0, to), mountId });
      from = to + 1;
    }
    return { around, end };
  }
}
