// Local times, pages that keep themselves up to date, and passkeys. All else works without this.
const base = document.currentScript.dataset.base;
const REFRESH_MS = 4000;
let ceremonyIsOpen = false;

function showLocalTimes() {
  const format = new Intl.DateTimeFormat(document.documentElement.lang, {
    year: "numeric", month: "short", day: "numeric",
    hour: "numeric", minute: "2-digit", timeZoneName: "short",
  });
  for (const time of document.querySelectorAll("time")) {
    time.textContent = format.format(new Date(time.dateTime));
  }
}

// An approval's address always shows the same revision, so only its progress can change here.
async function refresh() {
  const shown = document.querySelector("main[data-live]");
  if (!shown || document.hidden || ceremonyIsOpen) return;
  const response = await fetch(location.href).catch(() => null);
  if (response?.redirected) return location.assign(response.url); // the session has ended
  if (!response?.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main[data-live]");
  if (!fresh || ceremonyIsOpen) return;
  if (fresh.dataset.live !== shown.dataset.live) return replace(shown, fresh, page.title);
  for (const ticking of fresh.querySelectorAll("[data-ticks]")) {
    document.getElementById(ticking.id).textContent = ticking.textContent;
  }
}

// The server answers as soon as there is news. The timer is behind it, for all that it does not tell.
async function listen() {
  for (;;) {
    if (!document.hidden) {
      await fetch(`${base}/news`, { redirect: "manual" }).catch(() => null);
      await refresh();
    }
    await new Promise((resume) => setTimeout(resume, 1000));
  }
}

function replace(shown, fresh, title) {
  const focused = document.activeElement.id;
  const comment = document.getElementById("comment")?.value;
  shown.replaceWith(fresh);
  document.title = title;
  showLocalTimes();
  if (comment && fresh.querySelector("#comment")) fresh.querySelector("#comment").value = comment;
  document.getElementById(focused)?.focus({ preventScroll: true });
}

const decode = (text) =>
  Uint8Array.from(atob(text.replace(/-/g, "+").replace(/_/g, "/")), (char) => char.charCodeAt(0));
const encode = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes))).replace(/\+/g, "-").replace(/\//g, "_").replace(/=/g, "");

// By hand, because phones a few years old lack parseRequestOptionsFromJSON and toJSON.
async function usePasskey(offer) {
  const publicKey = offer.get ?? offer.create;
  publicKey.challenge = decode(publicKey.challenge);
  const listed = [...(publicKey.allowCredentials ?? []), ...(publicKey.excludeCredentials ?? [])];
  for (const each of publicKey.user ? [publicKey.user, ...listed] : listed) each.id = decode(each.id);
  const credential = await navigator.credentials[offer.get ? "get" : "create"]({ publicKey });
  const response = {};
  for (const name of ["clientDataJSON", "attestationObject", "authenticatorData", "signature"]) {
    if (credential.response[name]) response[name] = encode(credential.response[name]);
  }
  return JSON.stringify({ id: credential.id, rawId: credential.id, type: credential.type, response });
}

function setField(form, name, value) {
  form.querySelector(`input[name="${name}"]`)?.remove();
  form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.elements.ceremony) return;
  event.preventDefault();
  if (ceremonyIsOpen) return;
  ceremonyIsOpen = true;
  const failure = form.querySelector("[role=alert]");
  failure.hidden = true;
  if (event.submitter?.name) setField(form, event.submitter.name, event.submitter.value);
  try {
    const body = new URLSearchParams(new FormData(form));
    const response = await fetch(`${base}/challenge`, { method: "POST", body });
    // With no challenge the form goes unsigned, and the server's page says what is wrong.
    if (response.ok && !response.redirected) {
      const offer = await response.json();
      setField(form, "credential", await usePasskey(offer));
      setField(form, "nonce", offer.nonce);
    }
    form.submit();
  } catch {
    failure.hidden = false;
  } finally {
    ceremonyIsOpen = false;
  }
});

showLocalTimes();
setInterval(refresh, REFRESH_MS);
if (document.querySelector("#to-inbox[aria-current]")) listen();
document.addEventListener("visibilitychange", refresh);
