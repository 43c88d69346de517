// Requests to the console's server.

export const token = new URLSearchParams(location.search).get("token");

async function request(path, query = {}, options = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  const response = await fetch(`/api/${path}?${new URLSearchParams(given)}`, {
    headers: { Authorization: `Bearer ${token}` },
    ...options,
  }).catch(() => {
    throw new Error("dermaflow does not answer.");
  });
  if (!response.ok)
    throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

export const get = async (path, query) => (await request(path, query)).json();

export const post = async (path, fields = {}) =>
  (await request(path, {}, { method: "POST", body: JSON.stringify(fields) })).json();

/** Resolves once the command has been carried out, and rejects with the reason if it is refused. */
export const command = (kind, fields) => post(`commands/${kind}`, fields);

export async function getPicture(exam, query) {
  const response = await request(`exams/${exam}/picture`, query);
  return unpack(await response.arrayBuffer());
}

export async function download(exam, name) {
  const file = await (await request(`exams/${exam}/files/${name}`)).blob();
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(file),
    download: `${exam}-${name}`,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** A packet's header, with its JPEG files in `files`. See console/packets.py. */
export function unpack(buffer) {
  let at = 4 + new DataView(buffer).getUint32(0);
  const packet = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, at - 4)));
  for (const [name, size] of Object.entries(packet.files)) {
    packet.files[name] = new Uint8Array(buffer, at, size);
    at += size;
  }
  return packet;
}

export const decode = (jpeg) => createImageBitmap(new Blob([jpeg], { type: "image/jpeg" }));

/** What this console is set up with: its streams, modes, models and wording. */
export const station = await get("station");
