/** A folder of URIs, in normal form, and a mount that has it. */
export interface Owned {
  mountId: string;
  folder: string;
}

/** Which mounts have which folders. The time of a look-up does not grow with their number. */
export class Folders {
  readonly #mounts = new Map<string, string[]>();
  /** How many segments the deepest folder has. */
  #depth = 0;

  add({ folder, mountId }: Owned): void {
    const mounts = this.#mounts.get(folder) ?? [];
    if (!mounts.includes(mountId)) this.#mounts.set(folder, [...mounts, mountId]);
    this.#depth = Math.max(this.#depth, folder.split("/").length);
  }

  /** Each folder that is this URI or holds it, outermost first. */
  around(uri: string): Owned[] {
    let end = -1;
    return uri.split("/", this.#depth).flatMap((segment) => {
      const folder = uri.slice(0, (end += segment.length + 1));
      return this.#mounts.get(folder)?.map((mountId) => ({ folder, mountId })) ?? [];
    });
  }
}
