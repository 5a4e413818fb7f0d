import { BlockList, isIP, type LookupFunction } from "node:net";
import { Fault } from "../../util/fault.js";

/** An IPv4 range also covers its forms within IPv6: BlockList covers the mapped one, and NAT64's is added. */
function ranges(list: string): (address: string) => boolean {
  const blocks = new BlockList();
  for (const range of list.split(/\s+/)) {
    const [start = "", bits] = range.split("/");
    if (isIP(start) === 4) {
      blocks.addSubnet(start, Number(bits));
      blocks.addSubnet(`64:ff9b::${start}`, 96 + Number(bits), "ipv6");
    } else blocks.addSubnet(start, Number(bits), "ipv6");
  }
  return (address) => blocks.check(address.replace(/%.*/, ""), isIP(address) === 4 ? "ipv4" : "ipv6");
}

/** Clouds also serve a machine's credentials at the last two addresses. */
const isLinkLocal = ranges("169.254.0.0/16 fe80::/10 100.100.100.200/32 fd00:ec2::254/128");
const isUnicast = ranges("0.0.0.0/0 2000::/3");
const isReserved = ranges(`0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24
  192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 2001::/23 2001:db8::/32 2002::/16`);
const isPublic = (address: string) => isUnicast(address) && !isReserved(address);

/** Which addresses may be connected to. */
export class AddressRule {
  #exposed = false;

  /** `publicOnly`: the reason why private addresses are refused, if they are. */
  constructor(
    private readonly resolve: LookupFunction,
    private readonly publicOnly?: string,
  ) {}

  /** Whether a public address was admitted. */
  get exposed(): boolean {
    return this.#exposed;
  }

  /** A socket that uses this connects to the very addresses that were checked. One bad address refuses the name. */
  readonly lookup: LookupFunction = (host, options, done) =>
    this.resolve(host, { ...options, all: true }, (error, found, family) => {
      if (error) return done(error, []);
      const all = typeof found === "string" ? [{ address: found, family: family ?? isIP(found) }] : found;
      const refused = all.map(({ address }) => this.#refusal(address, host)).find(Boolean);
      if (refused) done(refused, []);
      else if (options.all) done(null, all);
      else done(null, all[0]?.address ?? "", all[0]?.family);
    });

  /** Throws for a URL that spells out a refused address, which no socket would look up. False if it has a name. */
  checkLiteral({ hostname }: URL): boolean {
    const address = hostname.replace(/^\[|\]$/g, "");
    if (!isIP(address)) return false;
    const refused = this.#refusal(address);
    if (refused) throw refused;
    return true;
  }

  /** Checks a URL that a proxy or a browser will resolve. A name that is unknown here is taken to be public. */
  async check(url: URL): Promise<void> {
    if (this.checkLiteral(url)) return;
    const error = await new Promise((resolve) => this.lookup(url.hostname, {}, resolve));
    if (error instanceof Fault) throw error;
    if (error) this.#exposed = true;
  }

  #refusal(address: string, host?: string): Fault | undefined {
    const subject = host ? `${host} (${address})` : address;
    if (isLinkLocal(address))
      return new Fault("upstream_failed", `${subject} is a link-local or metadata address, which is always refused`);
    if (isPublic(address)) this.#exposed = true;
    else if (this.publicOnly)
      return new Fault("upstream_failed", `${subject} is no public address, and ${this.publicOnly}`);
    return undefined;
  }
}
