# A gimbal camera that streams RTSP, as SIYI's do, with the gimbal managed by the autopilot.
# Run `sudo onboard-check` after every change. Files named here are found beside this one.

authority: look               # observe, then look (yaw only), then follow: a flight at each.

camera:
  source: rtsp://192.168.144.25:8554/main.264  # Set it to 720p, with a key frame every second.
  fps: 30                     # What it sends. The size is the stream's own.

lens:
  hfov_deg: 81                # With no zoom. Replace this line with
  # calibration: lens.yaml    # this one after `onboard calibrate lens`.

mount:
  gimbal: true                # The angles then are the camera's offset from what it reports.
  offset_m: [0, 0, 0]         # From the autopilot: forward, right, down.
  delay_s: 0.25               # Hidden in the camera. `onboard calibrate mount` measures it.

link:
  url: udpin:127.0.0.1:14551  # An endpoint of a MAVLink router, or /dev/PORT,BAUD.
  # rc_channel: 7             # A three-position switch: cancel, select the centre, engage.
  video_url: rtsp://192.168.144.25:8554/main.264  # Told to the ground station.

follow:
  style: trail                # Or bearing, alongside, lead, angle, orbit.
  # distance_m: 25            # Left unset, each stays as it was at engagement,
  # height_m: 20              # but a height under 17 m rises to that.

limits:
  max_speed_mps: 8
  min_height_m: 10            # Above the ground. Raise it to clear trees and wires.
  min_distance_m: 15
  fence_radius_m: 300

# terrain: terrain.tif        # Without it, slopes are known only once they are seen.

console:
  host: 127.0.0.1             # 0.0.0.0 admits a phone or laptop on the aircraft's network.
  port: 8080

record:
  folder: flights             # In /var/lib/onboard, for the installed service.
