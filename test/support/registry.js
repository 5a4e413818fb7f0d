// An npm registry on loopback, which serves packages from folders.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";
import { buffer } from "node:stream/consumers";

/** npm's `npx-cli.js`, as the PATH leads to it. */
export const NPX = realpathSync(
  process.env.PATH.split(delimiter)
    .map((folder) => join(folder, "npx"))
    .find(existsSync),
);

const tar = createRequire(NPX)("tar");

/** `requests` has the path of each request. The version of a package that is published last is its `latest`. */
export async function startRegistry() {
  const bodies = new Map();
  const documents = new Map();
  const requests = [];
  const server = createServer(({ url }, reply) => {
    const path = decodeURIComponent(url.slice(1));
    const body = bodies.get(path);
    requests.push(path);
    if (!registry.hangs) reply.writeHead(body ? 200 : 404).end(body ?? "{}");
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const registry = {
    url: `http://127.0.0.1:${server.address().port}/`,
    requests,
    hangs: false,
    async publish(folder) {
      const manifest = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
      const { name, version } = manifest;
      const files = readdirSync(folder).filter((file) => file !== "node_modules");
      const packed = await buffer(tar.create({ cwd: folder, prefix: "package", gzip: { level: 1 } }, files));
      const path = `${name}/-/${version}.tgz`;
      const dist = {
        tarball: registry.url + path,
        integrity: `sha512-${createHash("sha512").update(packed).digest("base64")}`,
      };
      const versions = { ...documents.get(name)?.versions, [version]: { ...manifest, dist } };
      documents.set(name, { name, "dist-tags": { latest: version }, versions });
      bodies.set(path, packed).set(name, JSON.stringify(documents.get(name)));
    },
    close: () => void server.close().closeAllConnections(),
  };
  return registry;
}
